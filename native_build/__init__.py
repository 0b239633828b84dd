"""Turns the package's compiled functions into its native library. None of this is installed.

| Step | File |
|---|---|
| Find the functions, and fingerprint each so that only changed ones are compiled | `functions.py` |
| Python to LLVM IR, by Numba | `frontend.py`, `lanes.py`, `memory_access.py` |
| LLVM IR to an object file for each instruction set | `machine_code.py` |
| Link those with `call.c`, which checks the arguments of each call | `linker.py` |
"""
