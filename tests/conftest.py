import signal

import pytest
from devices import make_cuda_the_default, open_device
from hypothesis import HealthCheck, settings
from wide_registers import use_wide_registers

# The same examples on every run, and no deadline, since a busy machine would miss it.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["real", "emulated"],
        help='make device="cuda" every estimator\'s default',
    )
    parser.addoption(
        "--wide-registers",
        action="store_true",
        help="run the source that is written for AVX-512, compiled for AVX2",
    )


@pytest.fixture(scope="session", autouse=True)
def chosen_library(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--wide-registers"):
            use_wide_registers(patch, tmp_path_factory.mktemp("library"))
        yield


@pytest.fixture(autouse=True)
def default_device(request):
    with pytest.MonkeyPatch.context() as patch:
        if name := request.config.getoption("--device"):
            open_device(name, patch, request.config)
            make_cuda_the_default(patch)
        yield


@pytest.fixture
def ctrl_c():
    """Background jobs ignore it."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback, which their nannies restart."""
    from distributed import LocalCluster

    quiet = {
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": 100,
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster, direct_to_workers=True) as client:
        client.wait_for_workers(2, timeout=120)
        yield client
