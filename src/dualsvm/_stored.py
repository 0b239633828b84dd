"""Where the classes that stored pickles name are now.

A pickle records each class by its module and name, so moving or renaming a class would break
the pickles that users already have. To move a class, add a line to `MOVED`. If its old module
still exists, also end that module with ``__getattr__ = forwarder(__name__)``.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each entry is "old module:old name": "new module:new name", with modules relative to dualsvm.
MOVED = {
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
