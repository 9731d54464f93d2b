"""All that a simulated cluster holds, as plain values that can be compared.

It follows attributes without knowing their names, so a new controller is covered as soon as it is registered.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from functools import cached_property
from itertools import count

from moorage.cluster.clock import Clock, Timer
from moorage.cluster.cluster import Cluster
from moorage.cluster.journal import Journal, JournaledDict
from moorage.engine.engine import Engine
from moorage.objects.kinds import KINDS
from moorage.objects.meta import Struct
from moorage.objects.pod import Pod
from moorage.planning.node_usage import NodeAmounts, node_usage
from moorage.simulation.kubectl.changes import Effects
from moorage.simulation.store import Index

MAY_DIFFER = {
    "Store._next_serial": "only the order of serials counts",
    "Store._indexers": "indexes are built when they are first asked for",
    "Store._indexes": "likewise; each is compared by itself",
    "Admission._evidence": "worked out from the input, which no trial changes",
    "Mutator._predictor": "likewise",
    "Mutator._evidence": "likewise",
    "Mutator._verdicts": "a cache",
    "Admission._finished": "a cache",
    "Karpenter._offerings": "a cache",
    "Market._prices": "a cache",
    "BudgetSelectors._found": "a cache",
    "Resources._expanded": "a cache",
    "OperatorController._versions": "a table by digest, which only grows",
    "_Coverage.eligible": "a cache",
    "_Coverage.vacant": "a cache",
    "_Coverage.changed_nodes": "says what that cache must work out again",
}
"""Whether these are put right shows in what the cluster does afterwards."""

_NOT_FOLLOWED = (Engine, Cluster, Clock, Journal)


def state(simulated):
    """By path, every value. An empty container is the same as none."""
    # An index with a `build` of its own fills as it is asked, and is a cache too.
    indexes = {k.__name__: simulated.store.index(k) for k in Index.__subclasses__() if k.build is Index.build}
    values, seen = {}, {}

    def follow(path, value):
        if isinstance(value, Timer):
            values[path] = value.deadline, value.callback is None
        elif isinstance(value, count):
            values[path] = repr(value)
        elif isinstance(value, set | frozenset):
            values.update({f"{path}{{{name(member)}}}": True for member in value})
        elif isinstance(value, Mapping):
            if isinstance(value, JournaledDict) and value:
                values[f"the order of {path}"] = list(map(name, value))
            for key, part in sorted(value.items(), key=lambda item: name(item[0])):
                if part or not isinstance(value, Counter | defaultdict):
                    follow(f"{path}[{name(key)}]", part)
        elif isinstance(value, list | tuple | deque):
            for position, part in enumerate(value):
                follow(f"{path}[{position}]", part)
        elif isinstance(value, _NOT_FOLLOWED) or callable(value):
            pass
        elif isinstance(value, Struct) or not (hasattr(value, "__dict__") or _attributes(value)):
            values[path] = value
        elif id(value) not in seen:
            seen[id(value)] = value
            for attribute, part in _attributes(value).items():
                cached = isinstance(getattr(type(value), attribute, None), cached_property)
                if not cached and f"{type(value).__name__}.{attribute}" not in MAY_DIFFER:
                    follow(f"{path}.{attribute}", part)

    def name(key):
        if isinstance(key, tuple):
            return ",".join(map(name, key))
        return key.__name__ if isinstance(key, type) else type(key).__name__ if _attributes(key) else str(key)

    follow("simulated", simulated)
    follow("index", indexes)
    follow("engine", _engine(simulated))
    return values


def differences(before, after):
    missing = object()
    return sorted(
        path for path in before.keys() | after.keys() if before.get(path, missing) != after.get(path, missing)
    )


def _attributes(value):
    slots = getattr(value, "__struct_fields__", None) or getattr(type(value), "__slots__", ())
    return getattr(value, "__dict__", None) or {slot: getattr(value, slot, None) for slot in slots}


def _engine(simulated):
    """As its queries show it, since its rows and caches are free to change. tests/invariants looks deeper."""
    engine, amounts = simulated.engine, NodeAmounts.of(simulated)
    engine.validate()
    return {
        "known": {kind: dict(engine.known(kind)) for kind in (Pod, *KINDS.values())},
        "queue": [(p.pod.key, p.state, p.attempts, engine.why_pending(p.pod.key)) for p in engine.pending_pods()],
        "nodes": {node.name: node for node in node_usage(amounts, amounts, Effects())},
        "time": (engine.clock.now, engine.next_deadline, engine.clock.next_awaited, engine.idle),
        "random": hash(engine.random.getstate()),
    }
