"""Linking the object files and `call.c` into a Python extension module.

The `ziglang` package is a C compiler and a linker for every target, so no system compiler is
needed.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from dualsvm._runtime.library import CPU_LEVELS
from native_build.functions import BUILD, Entry
from native_build.targets import Target

# What `call.c`, the compiled functions and the code that LLVM generates may call on Windows.
_C_RUNTIME_EXPORTS = [
    *("memcpy", "memmove", "memset", "strcmp", "strlen"),
    *("exp", "expm1", "exp2", "log", "log1p", "log2", "pow", "hypot", "tanh", "sqrt"),
    *("floor", "ceil", "trunc", "rint", "nearbyint", "round", "fma", "fmod", "ldexp"),
]


def link(
    entries: list[Entry], levels: list[str], objects: list[Path], target: Target, folder: Path
) -> Path:
    """Make the library in `folder`, which also takes the generated files."""
    (folder / "entries.h").write_text(_entry_table(entries, levels), encoding="ascii")
    for name in ("call.c", "python_abi.h"):
        shutil.copy(BUILD / name, folder)
    # Short relative names keep the command within the length that Windows allows.
    inputs = ["call.c"]
    for number, path in enumerate(dict.fromkeys(objects)):
        inputs.append(f"{number}.o")
        shutil.copy(path, folder / inputs[-1])

    options = ["-target", target.zig_triple, "-shared", "-O2", "-s", "-Wall", "-Werror"]
    if target.system == "windows":
        # Zig would spend minutes on compiling MinGW's C library, so use that of Windows itself.
        options += ["-nostdlib", "-ffreestanding"]
        inputs.append(_import_library("python3", _python_exports(), folder))
        inputs.append(_import_library("ucrtbase", _C_RUNTIME_EXPORTS, folder))
        # A function with a large frame calls this to grow the stack. LLVM uses MinGW's name for it.
        inputs.append(_import_library("ntdll", ["___chkstk_ms == __chkstk"], folder))
    elif target.system == "macos":
        options += ["-undefined", "dynamic_lookup"]
    else:
        options += ["-lm"]
    _zig(["cc", *options, *inputs, "-o", target.library_name], folder)
    return folder / target.library_name


def _zig(arguments: list[str], folder: Path) -> None:
    if subprocess.run([sys.executable, "-m", "ziglang", *arguments], cwd=folder).returncode:
        raise SystemExit(f"`zig {arguments[0]}` could not link the library. Its message is above.")


def _entry_table(entries: list[Entry], levels: list[str]) -> str:
    """C source that lists each entry's name and its code for each level."""
    lines = [f"#define N_LEVELS {len(CPU_LEVELS)}"]
    for entry in entries:
        lines += [f"Code {entry.symbol(level)};" for level in levels]
    lines.append("static const struct { const char *name; Code *code[N_LEVELS]; } entries[] = {")
    for entry in entries:
        symbols = [entry.symbol(level) if level in levels else "0" for level in CPU_LEVELS]
        lines.append(f'    {{"{entry.name}/{entry.index}", {{{", ".join(symbols)}}}}},')
    lines.append("};")
    return "\n".join(lines) + "\n"


def _python_exports() -> list[str]:
    header = (BUILD / "python_abi.h").read_text(encoding="utf-8")
    functions = re.findall(r"^PYTHON_API [^;(]*?(\w+)\(", header, re.MULTILINE)
    variables = re.findall(r"^PYTHON_API [^;(]*?(\w+);", header, re.MULTILINE)
    return functions + [f"{name} DATA" for name in variables]


def _import_library(dll: str, exports: list[str], folder: Path) -> str:
    """On Windows the linker must be told which DLL each symbol comes from."""
    lines = [f"LIBRARY {dll}.dll", "EXPORTS", *exports]
    (folder / f"{dll}.def").write_text("\n".join(lines) + "\n", encoding="ascii")
    _zig(["dlltool", "-m", "i386:x86-64", "-d", f"{dll}.def", "-l", f"{dll}.lib"], folder)
    return f"{dll}.lib"
