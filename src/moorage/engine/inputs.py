"""What a driver tells the engine."""

from collections.abc import Collection
from typing import Any

import msgspec

from moorage.framework.actions import Action, ActionError
from moorage.objects.meta import KubeObject


class Applied(msgspec.Struct):
    """An object was added or changed. One with a new UID replaces its namesake."""

    object: KubeObject


class Listed(msgspec.Struct):
    """As `Applied` for each of these, which are of one kind and have distinct keys. Pods that have a node go first.

    It is many times quicker while the engine knows of no pod, so list pods last.
    """

    kind: type[KubeObject]
    objects: Collection[Any]


class Deleted(msgspec.Struct):
    object: KubeObject


class Availability(msgspec.Struct):
    """A kind cannot be read, and why; or, with no `problem`, it can be again."""

    kind: type[KubeObject]
    problem: str | None
    absent: bool = False
    """The server has no such API, as opposed to refusing it."""


class Done(msgspec.Struct):
    """The outcome of an action."""

    action: Action
    error: ActionError | None = None
    result: Any = None


class Tick(msgspec.Struct):
    """Time has passed. `now` is in seconds, on any clock that never runs backwards."""

    now: float
    wall: float | None = None
    """The same moment in Unix time, for the times that objects state."""


Input = Applied | Listed | Deleted | Availability | Done | Tick
