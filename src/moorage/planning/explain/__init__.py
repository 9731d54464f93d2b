"""Why a pod is pending and what would place it, or how the nodes rank for it."""
