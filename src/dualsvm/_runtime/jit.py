"""How the leaves are compiled."""

from functools import cached_property
from typing import Any

from numba.core import config, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.targetconfig import ConfigStack
from numba.extending import typeof_impl

from dualsvm._runtime import cold_start
from dualsvm._runtime.compile_cache import LeafCache
from dualsvm._runtime.compiler import HelperCompiler, LeafCompiler

# Leaves never allocate, so they need no reference counts.
_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
# `fastmath` as a whole would assume that nothing is infinite, and C may be.
_REORDER = {"reassoc", "contract"}
_PATIENCE = 30.0  # seconds, with another process that is compiling the same leaf


class _Compiled(CPUDispatcher):
    def __init__(self, function: Any, reorders: bool, compiler: Any, **options: Any) -> None:
        options = _OPTIONS | options | {"fastmath": reorders and _REORDER}
        super().__init__(function, {}, options, compiler)
        self.reorders = reorders


class Helper(_Compiled):
    """Its sums may be reordered where its caller's may.

    Numba would take that from the first caller for all, and so from the state of the cache.
    """

    def __init__(self, function: Any, reorders: bool, inline: bool = True) -> None:
        super().__init__(
            function, reorders, HelperCompiler, no_cpython_wrapper=True, forceinline=inline
        )

    @cached_property
    def _summing(self) -> "Helper":
        return Helper(self.py_func, True, self.targetoptions["forceinline"])

    def for_caller(self) -> "Helper":
        caller = ConfigStack.top_or_none()
        return self._summing if caller and caller.fastmath and not self.reorders else self


class Leaf(_Compiled):
    def __init__(self, function: Any, reorders: bool) -> None:
        super().__init__(function, reorders, LeafCompiler)
        self._cache = LeafCache(function)

    @cached_property
    def _as_helper(self) -> Helper:
        return Helper(self.py_func, self.reorders, inline=False)

    def for_caller(self) -> Helper:
        """A leaf that calls this one needs neither its wrapper for Python nor its machine code."""
        return self._as_helper.for_caller()

    def is_ready(self, signature: Any) -> bool:
        return signature in self.overloads or self._cache.holds(signature)

    def compile_unless_claimed(self, signature: Any, seconds: float = 0.0) -> None:
        with global_compiler_lock, self._cache.claim(signature, seconds) as is_ours:
            if is_ours and not self.is_ready(signature):
                self.compile(signature)

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Numba calls this for types that it has no code for, and then calls the result."""
        signature = tuple(self.typeof_pyval(each) for each in arguments)
        if config.DISABLE_JIT or not self.is_ready(signature):
            if stand_in := cold_start.on_missing(self, signature):
                return stand_in
            self.compile_unless_claimed(signature, _PATIENCE)
        return super()._compile_for_args(*arguments)


@typeof_impl.register(_Compiled)
def _type_in_compiled_code(function: Helper | Leaf, _: Any) -> Any:
    return types.Dispatcher(function.for_caller())
