import pytest
from cards import make_cuda_the_default, open_card
from hypothesis import HealthCheck, settings

# The same examples on every run, and no deadline: the first call of a leaf compiles it.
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
        "--card", choices=["real", "emulated"], help='make device="cuda" every estimator\'s default'
    )


@pytest.fixture(autouse=True)
def default_device(request):
    with pytest.MonkeyPatch.context() as patch:
        if name := request.config.getoption("--card"):
            open_card(name, patch, request.config)
            make_cuda_the_default(patch)
        yield
