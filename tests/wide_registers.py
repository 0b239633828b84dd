"""Testing the source that is written for AVX-512 on a processor that has only AVX2.

It is compiled with `has_wide_registers()` true, but to AVX2's instructions. That tests our logic,
and not the instructions that LLVM chooses for AVX-512.
"""

import gc
from dataclasses import replace
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from dualsvm._runtime import native
from dualsvm._runtime.library import CPU_LEVELS


def use_wide_registers(monkeypatch, folder):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from native_build.build import build_library
    from native_build.targets import find_target

    usual = find_target(None)
    processors = {"avx512": usual.processors["avx2"]}
    target = replace(usual, name=f"{usual.name}-wide", processors=processors)
    build_library(target, ["avx512"], folder, n_jobs=2)
    library = module_from_spec(spec_from_file_location("_native", folder / target.library_name))

    monkeypatch.setattr(native, "native_library", lambda: library)
    monkeypatch.setattr(native, "cpu_level", lambda: CPU_LEVELS.index("avx512"))
    # A function that was called while the tests were collected has kept the usual code's address.
    for each in gc.get_objects():
        if type(each) is native.Compiled:
            vars(each).pop("_call", None)
