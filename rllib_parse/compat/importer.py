"""Serves the old import paths in paths.txt, for users' programs and for the pickles in their checkpoints."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from operator import attrgetter
from pathlib import Path
from types import ModuleType

PACKAGE = "rllib_parse"


def _read_table() -> dict[str, dict[str, str]]:
    """By module, the new place of each name. The empty name stands for all the others."""
    table: dict[str, dict[str, str]] = {}
    for line in Path(__file__).with_name("paths.txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            old, new = line.split()
            module, _, name = f"{PACKAGE}.{old}".partition(":")
            table.setdefault(module, {})[name] = new
            table.setdefault(module.rpartition(".")[0], {})
    return table


MOVED = _read_table()


def _home(module: str, name: str) -> tuple[ModuleType, str] | None:
    """Where a name of an old module is now."""
    place = MOVED[module].get(name) or MOVED[module].get("")
    if not place or name.startswith("__"):
        return None
    new_module, _, new_name = place.partition(":")
    return import_module(f"{PACKAGE}.{new_module}"), new_name or name


def _look_up(module: str, name: str) -> object:
    if f"{module}.{name}" in MOVED:
        return import_module(f"{module}.{name}")
    if home := _home(module, name):
        return getattr(*home)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _GoneModule(ModuleType):
    """It holds nothing itself, so a change to one of its names, as by a mock, reaches the real one."""

    def __getattr__(self, name: str) -> object:
        if name == "__all__":
            return [one for one in dir(self) if not one.startswith("_")]
        return _look_up(self.__name__, name)

    def __setattr__(self, name: str, value: object) -> None:
        home = _home(self.__name__, name)
        setattr(*home, value) if home else super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        home = _home(self.__name__, name)
        delattr(*home) if home else super().__delattr__(name)

    def __dir__(self) -> list[str]:
        home = _home(self.__name__, "")
        return [*filter(None, MOVED[self.__name__]), *(dir(home[0]) if home else ())]


def _extend(module: ModuleType) -> None:
    """Gives a module that still exists the names that have left it, and its classes their old attributes."""
    own = vars(module).get("__getattr__")

    def look_up(name: str) -> object:
        try:
            return _look_up(module.__name__, name)
        except AttributeError:
            if own is None:
                raise
        return own(name)

    vars(module)["__getattr__"] = look_up
    for name, new in MOVED[module.__name__].items():
        owner, is_attribute, attribute = name.partition(".")
        if is_attribute:
            getter = partial(_bound, module.__name__, name) if ":" in new else attrgetter(new)
            setattr(getattr(module, owner), attribute, property(getter))


def _bound(module: str, name: str, instance: object) -> object:
    return partial(_look_up(module, name), instance)  # type: ignore[arg-type, misc, operator]


class _GoneLoader(Loader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _GoneModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


class _ExtendingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _extend(module)


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:  # An old folder that holds only its __pycache__ has no origin.
            spec.loader = _ExtendingLoader(name, spec.origin)
            return spec
        return ModuleSpec(name, _GoneLoader(), is_package=not MOVED[name])


def keep_released_paths() -> None:
    sys.meta_path.insert(0, _Finder())
    for name in MOVED.keys() & sys.modules.keys():
        _extend(sys.modules[name])
