"""A profile: one scheduler name's plugins, built and put in order."""

from collections.abc import Mapping, Set
from functools import lru_cache
from inspect import get_annotations, isasyncgenfunction, iscoroutinefunction
from typing import Any

from moorage.cluster.changes import NodeChange, PodChange
from moorage.errors import InputError
from moorage.framework.cache import AnswerCache, PluginCall
from moorage.framework.config import ProfileConfiguration
from moorage.framework.interrupts import raise_if_interrupt
from moorage.framework.merging import merge
from moorage.framework.plugin import (
    POINTS,
    Backfilling,
    Bind,
    ChooseVictims,
    Filter,
    Grouping,
    Handle,
    Permit,
    Plugin,
    PostBind,
    PostFilter,
    PreBind,
    PreEnqueue,
    PreFilter,
    PreScore,
    QueueSort,
    Reserve,
    Score,
    extends,
)
from moorage.framework.registry import Registry
from moorage.framework.runs import Runs, Scorer
from moorage.framework.strict import convert_strictly


class _Concerned:
    """A profile's plugins, less those whose `only_for` rules out the pods with these features."""

    def __init__(self, profile: "Profile", features: int) -> None:
        def applies(plugin: Plugin) -> bool:
            return not (only_for := type(plugin).only_for) or bool(only_for & features)

        self.pre_filter = list(filter(applies, profile.pre_filter))
        self.filter = list(filter(applies, profile.filter))
        self.filter_calls = [call for call in profile.filter_calls if applies(call.plugin)]
        self.scorers = [scorer for scorer in profile.scorers if applies(scorer.plugin)]
        self.scorers_by_requests = [scorer for scorer in self.scorers if scorer.by_requests]
        self.other_scorers = [scorer for scorer in self.scorers if not scorer.by_requests]
        self.runs = Runs(profile.cluster, profile.cache, self.filter_calls, self.scorers)
        self.reserve = list(filter(applies, profile.reserve))
        self.permit = list(filter(applies, profile.permit))
        self.pre_bind = list(filter(applies, profile.pre_bind))
        self.post_bind = list(filter(applies, profile.post_bind))


class _ByFeatures(dict[int, _Concerned]):
    def __init__(self, profile: "Profile") -> None:
        self._profile = profile

    def __missing__(self, features: int) -> _Concerned:
        concerned = self[features] = _Concerned(self._profile, features)
        return concerned


class Profile:
    def __init__(
        self, configuration: ProfileConfiguration, registry: Registry, handle: Handle, cache: AnswerCache
    ) -> None:
        self.name = configuration.scheduler_name
        self.cluster = handle.cluster
        self.cache = cache
        self.progress = 0
        """Rises with each pass of the filters and each stage of a binding, which tells a long decision from a hang."""
        self.searched = 0
        """Rises with each step of a plugin's own search, which a gang must count against its limit."""
        points = merge(configuration.plugins, registry)
        arguments = _arguments(configuration, registry)
        names = dict.fromkeys(name for point in points.values() for name in point)
        self.plugins = {name: self._build(name, registry.find(name), arguments.get(name, {}), handle) for name in names}

        def at(point: str) -> list[Any]:
            return [self.plugins[name] for name in points[point]]

        self.pre_enqueue: list[PreEnqueue] = at("pre_enqueue")
        self.queue_sort: QueueSort = at("queue_sort")[0]
        self.pre_filter: list[PreFilter] = at("pre_filter")
        self.filter: list[Filter] = at("filter")
        self.post_filter: list[PostFilter] = at("post_filter")
        self.pre_score: list[PreScore] = at("pre_score")
        self.score: list[tuple[Score, int]] = list(zip(at("score"), points["score"].values(), strict=True))
        self.reserve: list[Reserve] = at("reserve")
        self.permit: list[Permit] = at("permit")
        self.pre_bind: list[PreBind] = at("pre_bind")
        self.bind: list[Bind] = at("bind")
        self.post_bind: list[PostBind] = at("post_bind")
        self.grouping = next((plugin for plugin in self.plugins.values() if isinstance(plugin, Grouping)), None)
        self.backfilling = next((plugin for plugin in self.filter if isinstance(plugin, Backfilling)), None)
        choosers = [plugin for plugin in self.post_filter if isinstance(plugin, ChooseVictims)]
        if len(choosers) > 1:
            raise InputError(f"only one plugin may choose victims, not {choosers[0].name} and {choosers[1].name}")
        self.choose_victims = next(iter(choosers), None)
        self.filter_calls = [PluginCall(plugin, plugin.refused) for plugin in self.filter]
        self.scorers = [Scorer(plugin, weight, PluginCall(plugin, plugin.score)) for plugin, weight in self.score]
        self.concerned = _ByFeatures(self)
        """By `PodInfo.features`, the plugins that are worth calling."""
        checked = {"", *(plugin.kubelet_check for plugin in self.filter)}
        self.warnings = [
            f"profile {self.name} disables the {name} filter; kubelets enforce it and will refuse pods that break it"
            for name in (entry.name for entry in registry.defaults)
            if issubclass(kind := registry.find(name), Filter) and kind.kubelet_check not in checked
        ]
        self.warnings += [f"profile {self.name}: {text}" for p in self.plugins.values() for text in p.config_warnings]

    def _build(self, name: str, kind: type[Plugin], document: Mapping[str, Any], handle: Handle) -> Plugin:
        document = {field: value for field, value in document.items() if field not in ("apiVersion", "kind")}
        try:
            args_type = _args_type(kind)
            if args_type is None and document:
                raise InputError(f"plugin {name!r} takes no args")
            plugin = kind(args_type and convert_strictly(document, args_type, f"{name}.args"), handle)
            _check_declarations(plugin)
        except InputError:
            raise
        except BaseException as error:
            raise_if_interrupt(error)
            raise InputError(f"plugin {name!r}: {error if isinstance(error, Exception) else repr(error)}") from error
        plugin.name, plugin.profile = name, self
        return plugin


def _check_declarations(plugin: Plugin) -> None:
    """Mistakes that would otherwise show only later, as pods that are never woken or never bound."""
    reads = frozenset() if plugin.reads is None else plugin.reads
    if not isinstance(reads, Set) or not all(isinstance(change, NodeChange | PodChange | type) for change in reads):
        raise TypeError("reads must be a set of NodeChange and PodChange members, such as {NodeChange.LABELS}")
    for point in POINTS.values():
        for method in point.__abstractmethods__ if extends(type(plugin), point) else ():
            if iscoroutinefunction(code := getattr(plugin, method)) or isasyncgenfunction(code):
                raise TypeError(f"{method} may not be async")


@lru_cache(maxsize=256)
def _args_type(kind: type[Plugin]) -> Any:
    for base in kind.__mro__:
        if base is not Plugin and "args" in get_annotations(base):
            return get_annotations(base, eval_str=True)["args"]
    return None


def _arguments(configuration: ProfileConfiguration, registry: Registry) -> dict[str, dict[str, Any]]:
    arguments = {}
    for entry in configuration.plugin_config:
        registry.find(entry.name)
        if entry.name in arguments:
            raise InputError(f"pluginConfig names {entry.name!r} twice")
        arguments[entry.name] = entry.args
    return arguments
