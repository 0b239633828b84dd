"""What it takes to open the pickles that users stored with earlier releases.

A pickle records each class by its module and name, and each object's attributes by their names.

- To move or rename a class, add a line to `MOVED`. If its old module still exists, also end that
  module with ``__getattr__ = forwarder(__name__)``.
- To change an object's attributes, bring the old state up to date in an `upgraded_` function here,
  and call that from the object's `__setstate__`.

A new field of a model or a new parameter of an estimator needs nothing, provided that its default
means what earlier releases did. The same holds for saved files, whose versions differ only by such
fields. `import dualsvm` loads this file, so it imports only from the standard library.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each entry is "old module:old name": "new module:new name", with modules relative to dualsvm.
MOVED = {
    "_problems.linear_model:LinearModel": "_problems.model:LinearModel",
    "_problems.reference:Functions": "_problems.reference:ReferenceDecider",
    "_selection.results:Search": "model_selection._results:Search",
    "_selection.search:SVCCV": "model_selection._search:SVCCV",
    "_selection.search:SVRCV": "model_selection._search:SVRCV",
    "_tables.date_column:DateColumn": "_tables.features.date_column:DateColumn",
    "_tables.date_column:Trend": "_tables.features.date_column:Trend",
    "_tables.preparation:CategoryColumn": "_tables.features.preparation:CategoryColumn",
    "_tables.preparation:IndexedPreparation": "_tables.features.preparation:IndexedPreparation",
    "_tables.preparation:NamedPreparation": "_tables.features.preparation:NamedPreparation",
    "_tables.preparation:NumberColumn": "_tables.features.preparation:NumberColumn",
    "_tables.text_column:TextColumn": "_tables.features.text_column:TextColumn",
    "_tables.cells:Notation": "_tables.columns.cells:Notation",
    "_tables.model:Source": "_tables.description:Source",
    "_tables.model:Validation": "_tables.description:Validation",
    "_tables.scores:HeldOut": "_tables.learning.scores:HeldOut",
    "_tables.tuning:Grid": "_tables.learning.tuning:Grid",
}


def upgraded_estimator(kind: Any, state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's state, with the default of each parameter that its release did not have."""
    defaults = getattr(kind.__init__, "__kwdefaults__", None) or {}
    # A user's subclass may keep an argument under another name, or as a property.
    return {name: value for name, value in defaults.items() if not hasattr(kind, name)} | state


def upgraded_predictor(state: dict[str, Any]) -> dict[str, Any]:
    """The state of what `load_predictor` returned. Release 0.1.0 had no scalers."""
    if "_functions" not in state:
        return state
    state = {"_scalers": [], **state}
    state["_decider"] = state.pop("_functions")
    if state["_name"].startswith("Linear"):
        state["_answers"] = state["_answers"]._replace(by_pair=False, one_vs_rest=True)
    return state


def forwarder(old_module: str) -> Callable[[str], object]:
    """A module-level `__getattr__` that finds the names which have left `old_module`."""

    def find_moved(name: str) -> object:
        new_home = MOVED.get(f"{old_module.removeprefix('dualsvm.')}:{name}")
        if new_home is None:
            raise AttributeError(f"module {old_module!r} has no attribute {name!r}")
        new_module, new_name = new_home.split(":")
        return getattr(import_module(f"dualsvm.{new_module}"), new_name)

    return find_moved


class _FormerModules:
    """An import finder and loader that stands in for the modules in `MOVED` that are gone."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        prefixes = (f"{name}:", f"{name}.")
        if not any(f"dualsvm.{old}".startswith(prefixes) for old in MOVED):
            return None
        # Any stand-in may be the parent of another, so each is a package.
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Returning None asks Python for an ordinary empty module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = forwarder(module.__name__)


def install() -> None:
    """The finder goes last, so Python asks it only about modules that do not exist."""
    sys.meta_path.append(_FormerModules())
