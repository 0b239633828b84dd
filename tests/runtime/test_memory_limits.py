"""Limits that a container or a scheduler puts on a process's memory."""

import math
import subprocess
import sys
import textwrap

import pytest

from dualsvm._runtime import machine

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def python(source, **options):
    return subprocess.run([sys.executable, "-c", textwrap.dedent(source)], **options)


@pytest.mark.parametrize(
    ("groups", "written", "expected"),
    [
        (
            "0::/slurm/job_7/step_0/task_0",
            {"slurm/job_7/memory.max": 500, "slurm/job_7/step_0/task_0/memory.max": "max"},
            500,
        ),
        ("0::/a/b", {"a/memory.max": 900, "a/b/memory.high": 700, "a/c/memory.max": 1}, 700),
        (
            "5:cpu:/other\n4:hugetlb,memory:/job/step\n0::/",
            {"memory/job/memory.limit_in_bytes": 300, "memory/memory.limit_in_bytes": 2**63},
            300,
        ),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 200}, 200),
        ("0::/", {}, math.inf),
    ],
)
def test_the_least_limit_of_the_groups_above_counts(tmp_path, groups, written, expected):
    contents = {f"sys/fs/cgroup/{name}": value for name, value in written.items()}
    for name, value in (contents | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert machine.cgroup_limit(tmp_path) == expected


@on_linux
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_the_cache_fits_under_a_limit_on_address_space(limit):
    python(
        f"""
        import resource, psutil
        from dualsvm._runtime.machine import cache_bytes
        resource.setrlimit(resource.{limit}, (psutil.Process().memory_info().vms + 2**28, -1))
        for size in ("auto", 10**6):
            assert len(bytes(cache_bytes(size))) > 2**25
        """,
        check=True,
    )
