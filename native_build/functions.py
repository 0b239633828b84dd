"""Finding the compiled functions, and telling which of them have changed."""

import hashlib
import re
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from dualsvm._runtime.library import CHECKOUT, hash_of
from dualsvm._runtime.native import Compiled, Helper, Intrinsic
from dualsvm._runtime.signatures import signatures_of

SOURCE = CHECKOUT / "src"
BUILD = CHECKOUT / "native_build"
# A change in one of these files may change the machine code of every function.
_CODE_GENERATORS = ("frontend.py", "lanes.py", "memory_access.py", "machine_code.py", "targets.py")
_DECORATOR = re.compile(r"^@(compiled|helper)\b", re.MULTILINE)


@dataclass(frozen=True)
class Entry:
    """One signature of one compiled function, which becomes one function of the library."""

    name: str
    index: int
    fingerprint: str

    def symbol(self, level: str) -> str:
        return f"dualsvm_{self.fingerprint}_{level}"


@cache
def all_functions() -> dict[str, Helper]:
    """Every function that is marked `@compiled` or `@helper`, by its full name."""
    functions = {}
    for path in sorted(SOURCE.rglob("*.py")):
        if _DECORATOR.search(path.read_text(encoding="utf-8")):
            module = import_module(".".join(path.relative_to(SOURCE).with_suffix("").parts))
            for value in vars(module).values():
                if isinstance(value, Helper):
                    functions[value.name] = value
    return functions


def all_entries() -> list[Entry]:
    tools = [metadata.version("numba"), metadata.version("llvmlite")]
    tools += [hash_of(BUILD / name) for name in _CODE_GENERATORS]
    entries = []
    for name, function in all_functions().items():
        if isinstance(function, Compiled):
            for index, signature in enumerate(signatures_of(function.function)):
                fingerprint = _digest([tools, _function_digest(function), signature])
                entries.append(Entry(name, index, fingerprint))
    return entries


def source_hashes() -> dict[str, str]:
    """The files that the library depends on: the build's own, and all that it has imported."""
    all_functions()
    paths = [path for path in BUILD.iterdir() if path.suffix in (".py", ".c", ".h")]
    for name, module in sys.modules.items():
        if name.startswith("dualsvm."):
            paths.append(Path(str(module.__file__)).resolve())
    return {path.relative_to(CHECKOUT).as_posix(): hash_of(path) for path in sorted(paths)}


def _digest(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:24]


@cache
def _function_digest(marked: Helper) -> str:
    """Numba freezes the constants and functions that a function names, so they count as its own."""
    function = marked.function
    names = function.__code__.co_names
    named = {name: function.__globals__[name] for name in names if name in function.__globals__}
    return _digest(
        [
            function.__name__,
            marked.inline,
            marked.reorder_sums,
            _describe(function.__code__, names),
            _describe(function.__defaults__, names),
            {name: _describe(value, names) for name, value in named.items()},
        ]
    )


def _describe(value: Any, names: tuple[str, ...]) -> Any:
    """All of `value` that can reach the machine code of a function that uses these `names`."""
    if isinstance(value, Helper):
        return _function_digest(value)
    if isinstance(value, Intrinsic):
        return value.name, hash_of(Path(str(sys.modules[value.__module__].__file__)))
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _describe(value.co_consts, names)
    if isinstance(value, ModuleType) and value.__name__.startswith("dualsvm."):
        members = vars(value)
        return {name: _describe(members[name], names) for name in names if name in members}
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return [_describe(item, names) for item in value]
    if isinstance(value, type) and issubclass(value, tuple):
        return getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})
    return value
