"""A real Kubernetes control plane on loopback, for the live tests and the benchmarks. It is not part of the wheel."""

from harness.client import ApiError, Client, until
from harness.plane import ControlPlane, Process

__all__ = ["ApiError", "Client", "ControlPlane", "Process", "until"]
