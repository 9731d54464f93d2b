"""The rescheduler: which pods to move, each move proved by running the engine on the pod's replacement."""
