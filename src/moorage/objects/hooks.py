"""Helm's and Argo CD's hooks: the objects of a release that are created before it, after it, or not with it at all."""

from contextlib import suppress

import msgspec

from moorage.objects.meta import KubeObject


class Hook(msgspec.Struct, frozen=True):
    before: bool
    after: bool
    weight: int
    event: str
    """As its annotation has it."""
    replaces: bool
    """What an earlier run left is deleted first."""
    cleans_up: bool
    """It is deleted once it has succeeded."""

    @property
    def runs(self) -> bool:
        return self.before or self.after


def is_hook(found: KubeObject) -> bool:
    annotations = found.metadata.annotations
    return "helm.sh/hook" in annotations or "argocd.argoproj.io/hook" in annotations


def hook_of(found: KubeObject, *, upgrade: bool) -> Hook:
    """Argo CD reads Helm's annotations too, but puts its own first."""
    annotations = found.metadata.annotations
    if "argocd.argoproj.io/hook" in annotations:
        event, weight = annotations["argocd.argoproj.io/hook"], _weight(annotations, "argocd.argoproj.io/sync-wave")
        events = _words(event)
        before = "presync" in events or ("sync" in events and weight < 0)
        after = "postsync" in events or ("sync" in events and weight >= 0)
        policies = _words(annotations.get("argocd.argoproj.io/hook-delete-policy", "BeforeHookCreation"))
        return Hook(before, after, weight, event, "beforehookcreation" in policies, "hooksucceeded" in policies)
    event, action = annotations["helm.sh/hook"], "upgrade" if upgrade else "install"
    policies = _words(annotations.get("helm.sh/hook-delete-policy") or "before-hook-creation")
    return Hook(
        f"pre-{action}" in _words(event),
        f"post-{action}" in _words(event),
        _weight(annotations, "helm.sh/hook-weight"),
        event,
        "before-hook-creation" in policies,
        "hook-succeeded" in policies,
    )


def _words(text: str) -> set[str]:
    return {word.strip().lower() for word in text.split(",")}


def _weight(annotations: dict[str, str], key: str) -> int:
    with suppress(ValueError):
        return int(annotations.get(key, ""))
    return 0
