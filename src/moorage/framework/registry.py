"""Finds a plugin's class by the name that a configuration gives it."""

import re
from collections.abc import Iterable, Mapping
from inspect import isabstract
from pkgutil import resolve_name
from typing import ClassVar

from moorage.errors import InputError, did_you_mean
from moorage.framework.config import PluginEntry
from moorage.framework.interrupts import raise_if_interrupt
from moorage.framework.plugin import Filter, Plugin

ENTRY_POINTS = "moorage.plugins"


class Registry:
    has_imported: ClassVar[bool] = False
    """Whether any has imported a user's module into this process."""

    def __init__(
        self,
        defaults: Mapping[type[Plugin], int],
        others: Iterable[type[Plugin]] = (),
        optional: Mapping[str, str] | None = None,
    ) -> None:
        """`defaults` are the default profile's plugins, in order, with their weights. `optional` are `module:Class`."""
        self._optional = optional or {}
        self.defaults = [PluginEntry(plugin.name, weight) for plugin, weight in defaults.items()]
        self._classes = {plugin.name: plugin for plugin in (*defaults, *others)}

    @property
    def mandatory(self) -> list[str]:
        names = {
            plugin: name for name, plugin in self._classes.items() if issubclass(plugin, Filter) and plugin.mandatory
        }
        return list(names.values())

    def find(self, name: str) -> type[Plugin]:
        """A built-in plugin, an entry point, or `module:Class`."""
        if name not in self._classes:
            self._classes[name] = self._load(name)
        return self._classes[name]

    def _load(self, name: str) -> type[Plugin]:
        if name in self._optional:
            built_in: type[Plugin] = resolve_name(self._optional[name])
            return built_in
        from importlib.metadata import entry_points  # slow to import, and most configurations never get here

        installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
        if name not in installed and re.search(r"^[^:]*\.[^:]*$|\.py:|[/\\]", name):
            raise InputError(f"unknown plugin {name!r}; write module:Class, for a module that Python can import")
        if ":" not in name and name not in installed:
            known = [*self._classes, *self._optional, *installed]
            raise InputError(f"unknown plugin {name!r}{did_you_mean(name, known, cutoff=0.4)}")
        Registry.has_imported = True
        try:
            found = resolve_name(installed.get(name, name))
        except BaseException as error:
            raise_if_interrupt(error)
            unfound = isinstance(error, ModuleNotFoundError) and error.name == re.split("[.:]", name)[0]
            advice = "; install it, or put its folder in PYTHONPATH" if unfound else ""
            raise InputError(f"cannot load plugin {name!r}: {type(error).__name__}: {error}{advice}") from error
        if not (isinstance(found, type) and issubclass(found, Plugin)):
            raise InputError(f"{name!r} is not a plugin: subclass Filter, Score or another extension point")
        if isabstract(found):
            raise InputError(f"plugin {name!r} does not define {', '.join(sorted(found.__abstractmethods__))}")
        return found
