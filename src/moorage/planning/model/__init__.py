"""An offline cluster: an engine with admission and controllers around it, filled from an inventory."""

from moorage.planning.model.model import Model

__all__ = ["Model"]
