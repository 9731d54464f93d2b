"""A kit for testing plugins: builders for nodes and pods, and a scheduler with a virtual clock and no cluster."""

from moorage.testing.builders import node, pod
from moorage.testing.scheduler import Scheduler

__all__ = ["Scheduler", "node", "pod"]
