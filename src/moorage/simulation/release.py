"""What a release does besides applying its objects: hooks before and after, and the deletion of what it has dropped."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from moorage.objects.hooks import Hook
from moorage.objects.meta import KubeObject
from moorage.objects.pod import Pod
from moorage.objects.workloads import Job
from moorage.simulation.store import Store


class Task(msgspec.Struct, frozen=True):
    """A hook that the release waits for."""

    manifest: Job | Pod
    hook: Hook


class Update(NamedTuple):
    """An object that pods depend on, such as a quota or a claim, and that a manifest creates or changes."""

    kind: type[KubeObject]
    key: str
    earlier: KubeObject | None


class Release(msgspec.Struct):
    """Loading fills it in, and nothing changes it afterwards."""

    forces_conflicts: bool = False
    """Server-side apply takes over the fields that someone else has set."""
    tasks: list[Task] = []
    """In the order in which they run."""
    updates: list[Update] = []
    """Those that the hooks before the release must do without."""
    vertical_autoscalers: list[str] = []
    """The keys of those that it adds or changes."""
    dropped: list[KubeObject] = []
    """What the cluster has of an earlier version of the release, and this one has not."""


@contextmanager
def not_yet(store: Store, updates: Sequence[Update]) -> Iterator[None]:
    """Takes the updates back for the time being. Unlike in a trial, what happens meanwhile stays."""
    withheld = [(found, earlier) for kind, key, earlier in updates if (found := store.get(kind, key))]
    for found, earlier in withheld:
        if earlier is None:
            store.delete(found)
        else:
            store.put(earlier)
    yield
    for found, _ in withheld:
        store.put(found)
