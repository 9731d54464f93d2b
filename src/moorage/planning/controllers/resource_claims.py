"""The resource claim controller: claims from templates, and devices freed when their pods go."""

from msgspec.structs import replace

from moorage.objects.devices import ResourceClaim, ResourceClaimTemplate, ResourceSlice
from moorage.objects.meta import ObjectMeta, OwnerReference
from moorage.objects.pod import Pod, PodResourceClaim
from moorage.planning.state import State


class ResourceClaims:
    def __init__(self, state: State) -> None:
        self._state = state

    def create_for(self, pod: Pod) -> Pod:
        """Returns the pod with its claims' names in its status."""
        statuses = {status.name: status for status in pod.status.resource_claim_statuses}
        for entry in pod.spec.resource_claims:
            template = self._state.all(ResourceClaimTemplate).get(
                f"{pod.namespace}/{entry.resource_claim_template_name}"
            )
            if template and entry.name not in statuses:
                name = f"{pod.name}-{entry.name}"
                metadata = ObjectMeta(
                    name,
                    pod.namespace,
                    uid=f"{pod.metadata.uid}-{entry.name}",
                    owner_references=(OwnerReference("v1", "Pod", pod.name, pod.metadata.uid, controller=True),),
                )
                self._state.put(ResourceClaim(metadata=metadata, spec=template.spec.spec))
                statuses[entry.name] = PodResourceClaim(entry.name, name)
        return replace(pod, status=replace(pod.status, resource_claim_statuses=tuple(statuses.values())))

    def collect(self, pod: Pod) -> None:
        """For a pod that is gone: deletes the claims made for it, and deallocates shared ones that it used last."""
        made = {status.resource_claim_name for status in pod.status.resource_claim_statuses}
        for claim in filter(None, map(self._state.all(ResourceClaim).get, claims_used(pod))):
            if claim.name in made:
                self._state.drop(claim)
            elif (rest := released(claim, pod)) != claim:
                self._state.put(rest)

    def copy_devices(self, node: str, copy: str) -> None:
        for original in [found for found in self._state.all(ResourceSlice).values() if found.spec.node_name == node]:
            pool = replace(original.spec.pool, name=f"{original.spec.pool.name}-{copy}")
            spec = replace(original.spec, node_name=copy, pool=pool)
            self._state.put(ResourceSlice(metadata=ObjectMeta(f"{original.name}-{copy}"), spec=spec))


def claims_used(pod: Pod) -> list[str]:
    names = {entry.resource_claim_name for entry in (*pod.status.resource_claim_statuses, *pod.spec.resource_claims)}
    return [f"{pod.namespace}/{name}" for name in sorted(filter(None, names))]


def released(claim: ResourceClaim, pod: Pod) -> ResourceClaim:
    """The claim once the pod is gone. Its last user takes the allocation with it."""
    others = tuple(user for user in claim.status.reserved_for if user.name != pod.name)
    if len(others) == len(claim.status.reserved_for):
        return claim
    allocation = claim.status.allocation if others else None
    return replace(claim, status=replace(claim.status, reserved_for=others, allocation=allocation))
