"""What the user allows a plan to do."""

from collections.abc import Set

import msgspec


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """The flags of `reschedule`, and what a live cluster adds to them."""

    repair: bool = False
    consolidate: bool = False
    max_moves: int | None = None
    move_jobs: bool = False
    move_unknown_controllers: bool = False
    move_only_replicas: bool = False
    delete_emptydir_data: bool = False
    launching: bool = False
    """Nodes may be added, so a zone's only node does not tie down the pods that have volumes there."""
    min_pending: float = 30
    """For how many seconds the scheduler of a live cluster has a pod to itself."""
    now: float | None = None
    """When a live cluster was read, in Unix time. Files have no present."""
    cooling: Set[str] = frozenset()
    """The owners that have had a pod moved a short while ago."""


class NeedsFlag(msgspec.Struct, frozen=True):
    """A reason not to move a pod that a flag would lift."""

    reason: str
    flag: str

    def __str__(self) -> str:
        return f"{self.reason} (use {self.flag})"
