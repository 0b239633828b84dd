"""The CUDA source compiles with NVRTC, as CuPy compiles it, on a machine without a GPU."""

import ctypes
import re
from importlib import metadata

import pytest

from dualsvm._backends.cuda import launches
from dualsvm._backends.cuda.launches import Arithmetic, KernelKind, Program

KERNELS = {
    launches.ROWS: {"measure_rows", "round_rows"},
    launches.KERNEL_ROWS: {
        "add_kernel_rows",
        "fill_kernel_rows_float32",
        "fill_kernel_rows_float64",
        "sparse_kernel_rows",
    },
    launches.SELECTION: {"find_extremes", "find_candidates", "choose_members"},
    launches.SMO: {"smo"},
    Program("tiles.cu", Arithmetic.HALF, KernelKind.POLYNOMIAL): {
        "add_tiles",
        "fill_tiles_float32",
    },
    Program("tiles.cu", Arithmetic.SPLIT, KernelKind.SIGMOID): {"add_tiles", "fill_tiles_float32"},
    Program("tiles.cu", Arithmetic.DOUBLE, KernelKind.RECOMPUTED_RBF): {
        "add_tiles",
        "fill_tiles_float32",
        "fill_tiles_float64",
    },
}


@pytest.fixture(scope="module")
def nvrtc():
    try:
        paths = [file.locate() for file in metadata.files("nvidia-cuda-nvrtc")]
    except metadata.PackageNotFoundError:
        pytest.skip("NVRTC is not installed")
    ctypes.CDLL(str(next(path for path in paths if path.name.startswith("libnvrtc-builtins.so"))))
    return ctypes.CDLL(str(next(path for path in paths if path.name.startswith("libnvrtc.so"))))


def compiled(nvrtc, source, architecture):
    """The compiler's status, and its log."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"source.cu", 0, None, None)
    options = [b"--std=c++17", b"--ptxas-options=-v", b"-arch=sm_%d" % architecture]
    status = nvrtc.nvrtcCompileProgram(program, 3, (ctypes.c_char_p * 3)(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status, log.value.decode()


@pytest.mark.parametrize("architecture", [75, 90])
@pytest.mark.parametrize("program", KERNELS, ids=lambda each: f"{each.file}-{each.arithmetic.name}")
@pytest.mark.slow
def test_compiles(nvrtc, program, architecture):
    status, log = compiled(nvrtc, program.source(architecture), architecture)
    assert status == 0, log
    assert set(re.findall(r"entry function '(\w+)'", log)) == KERNELS[program]


@pytest.mark.parametrize("architecture", [86, 90])
@pytest.mark.parametrize("arithmetic", [Arithmetic.SPLIT, Arithmetic.DOUBLE])
@pytest.mark.slow
def test_the_tiles_spill_only_a_few_registers(nvrtc, arithmetic, architecture):
    source = Program("tiles.cu", arithmetic, KernelKind.RBF).source(architecture)
    _, log = compiled(nvrtc, source, architecture)
    assert max(map(int, re.findall(r"(\d+) bytes spill stores", log))) <= 64


# From the CUDA Programming Guide: the KB of shared memory on one multiprocessor.
@pytest.mark.parametrize(
    ("architecture", "shared_kb"), [(75, 64), (80, 164), (86, 100), (90, 228), (120, 100)]
)
@pytest.mark.parametrize("arithmetic", Arithmetic)
def test_as_many_blocks_fit_as_the_launch_bounds_assume(architecture, shared_kb, arithmetic):
    layout = launches.tile_layout(architecture, arithmetic)
    assert layout.stages >= 2
    assert layout.resident_blocks * (layout.shared_bytes + 1024) <= 1024 * shared_kb
