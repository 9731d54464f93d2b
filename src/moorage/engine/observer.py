"""What the engine reports about its own work, for metrics and logs."""

from typing import Literal

Result = Literal["scheduled", "unschedulable", "error"]


class Observer:
    """Hears nothing. The live driver subclasses it, and lends it a clock: the engine has none."""

    def clock(self) -> float:
        """Seconds, for durations only."""
        return 0.0

    def attempted(self, profile: str, result: Result, seconds: float) -> None:
        """One attempt ended, binding included."""

    def extension_point(self, point: str, profile: str, status: str, seconds: float) -> None:
        """All of a profile's plugins at one point ran."""

    def scheduled(self, pod: str, node: str, attempts: int) -> None:
        """A pod was bound."""

    def failed(self, pod: str, error: Exception) -> None:
        """An attempt ended in an error, as opposed to a refusal."""

    def queued(self, pod: str, queue: str, event: str, hint: str) -> None:
        """A pod entered a queue. `hint` names the plugin that woke it, if one did."""

    def preemption(self, victims: int) -> None:
        """PostFilter ran; it found no victims if there are 0."""

    def flush_rescued(self, pod: str) -> None:
        """A pod was scheduled that no event had woken, which means that some plugin's `reads` lacks one."""
