"""The kinds that Moorage reads."""

from importlib import import_module
from pkgutil import iter_modules

import moorage.objects
from moorage.objects.meta import KubeObject

for _module in iter_modules(moorage.objects.__path__):
    import_module(f"moorage.objects.{_module.name}")

KINDS: dict[str, type[KubeObject]] = {kind.__name__: kind for kind in KubeObject.__subclasses__()}
