"""The smallest changes that would place a pod. Remedies propose them, and trials through the filters prove them."""

from moorage.planning.explain.fixes.search import find_fixes

__all__ = ["find_fixes"]
