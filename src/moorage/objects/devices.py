"""Dynamic resource allocation: DeviceClass, ResourceSlice, DeviceTaintRule, ResourceClaim and its template."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from moorage.objects.device_versions import BETA_VERSIONS, reshaped_claim, reshaped_slice, reshaped_template
from moorage.objects.meta import Api, Condition, Instant, Int64, KubeObject, ObjectMeta, Struct
from moorage.objects.quantity import Quantity, ResourceList, check_quantities, nanos
from moorage.objects.selectors import NodeSelector
from moorage.objects.taints import REPELLING, Taint, Toleration

_VERSION = "resource.k8s.io/v1"

DeviceId = tuple[str, str, str]
"""Driver, pool and device name."""

MOST_CAPACITIES = 32
MOST_DEVICES = 32
"""The most that one claim's allocation can list."""
EXTENDED_RESOURCE_CLAIM = "resource.kubernetes.io/extended-resource-claim"
"""Annotates the claim that the scheduler makes for a pod's extended resources."""


class CELDeviceSelector(Struct, frozen=True):
    expression: str


class DeviceSelector(Struct, frozen=True):
    cel: CELDeviceSelector | None = None


class DeviceConfiguration(Struct, frozen=True):
    """For the driver. A class's has only `opaque`, and only an allocation's has `source`."""

    source: str = ""
    requests: tuple[str, ...] = ()
    opaque: dict[str, Any] | None = None


class DeviceClassSpec(Struct, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[DeviceConfiguration, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(KubeObject, frozen=True):
    api = Api(_VERSION, "deviceclasses", namespaced=False, older=BETA_VERSIONS)
    spec: DeviceClassSpec = DeviceClassSpec()


class DeviceAttribute(Struct, frozen=True):
    """Exactly one field is set."""

    integer: Int64 | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class CapacityRange(Struct, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None

    def __post_init__(self) -> None:
        check_quantities("", {"min": self.min, "max": self.max or 0, "step": self.step or 0})


class CapacityRequestPolicy(Struct, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: CapacityRange | None = None

    def __post_init__(self) -> None:
        listed = {f"validValues[{i}]": value for i, value in enumerate(self.valid_values)}
        check_quantities("", {"default": self.default or 0, **listed})


class DeviceCapacity(Struct, frozen=True):
    value: Quantity
    request_policy: CapacityRequestPolicy | None = None


class DeviceCounter(Struct, frozen=True):
    value: Quantity

    def __post_init__(self) -> None:
        check_quantities("", {"value": self.value})


class CounterSet(Struct, frozen=True):
    name: str
    counters: dict[str, DeviceCounter] = {}


class CounterConsumption(Struct, frozen=True):
    counter_set: str
    counters: dict[str, DeviceCounter] = {}


class DeviceTaint(Struct, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    @property
    def repelling(self) -> Taint | None:
        """None for an effect that only informs."""
        return next((Taint(self.key, effect, self.value) for effect in REPELLING if effect == self.effect), None)


class DeviceToleration(Toleration, frozen=True):
    effect: str = ""  # type: ignore[assignment]  # devices have effects that nodes do not


class Device(Struct, frozen=True):
    name: str
    attributes: dict[str, DeviceAttribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    allow_multiple_allocations: bool = False
    consumes_counters: tuple[CounterConsumption, ...] = ()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    binds_to_node: bool = False
    taints: tuple[DeviceTaint, ...] = ()

    def __post_init__(self) -> None:
        check_quantities("capacity", {name: capacity.value for name, capacity in self.capacity.items()})
        if self.allow_multiple_allocations and len(self.capacity) > MOST_CAPACITIES:
            raise ValueError(f"capacity: {len(self.capacity):,} entries are more than the limit of {MOST_CAPACITIES}")


class ResourcePool(Struct, frozen=True):
    name: str = ""
    generation: Int64 = 0
    resource_slice_count: Int64 = 1


class ResourceSliceSpec(Struct, frozen=True):
    driver: str = ""
    pool: ResourcePool = ResourcePool()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(KubeObject, frozen=True):
    api = Api(_VERSION, "resourceslices", namespaced=False, older=BETA_VERSIONS, reshape=reshaped_slice)
    spec: ResourceSliceSpec = ResourceSliceSpec()


class DeviceTaintSelector(Struct, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    # Only the alpha API of 1.33 and 1.34 has these two.
    device_class_name: str | None = None
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceTaintRuleSpec(Struct, frozen=True):
    device_selector: DeviceTaintSelector | None = None
    taint: DeviceTaint = DeviceTaint()


class DeviceTaintRule(KubeObject, frozen=True):
    api = Api(
        _VERSION, "devicetaintrules", namespaced=False, older=("resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3")
    )
    spec: DeviceTaintRuleSpec = DeviceTaintRuleSpec()


class CapacityRequirements(Struct, frozen=True):
    requests: ResourceList = {}

    def __post_init__(self) -> None:
        check_quantities("requests", self.requests)


class ExactDeviceRequest(Struct, frozen=True):
    """A request's `exactly`, or with a name, an entry of its `firstAvailable`."""

    device_class_name: str
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    """Unset means one."""
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: CapacityRequirements | None = None


class DeviceRequest(Struct, frozen=True):
    name: str
    exactly: ExactDeviceRequest | None = None
    first_available: tuple[ExactDeviceRequest, ...] = ()


class DeviceConstraint(Struct, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Struct, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[DeviceConfiguration, ...] = ()


class ResourceClaimSpec(Struct, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class DeviceRequestAllocationResult(Struct, frozen=True):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    share_id: str = field(default="", name="shareID")
    consumed_capacity: ResourceList = {}

    def __post_init__(self) -> None:
        check_quantities("consumedCapacity", self.consumed_capacity)

    @property
    def id(self) -> DeviceId:
        return self.driver, self.pool, self.device


class Hold(msgspec.Struct, frozen=True):
    """A claim's hold on a whole device, or with a `share`, on some of its capacity."""

    device: DeviceId
    share: str
    consumed: frozenset[tuple[str, int]]
    """By capacity, in billionths."""


class DeviceAllocationResult(Struct, frozen=True):
    results: tuple[DeviceRequestAllocationResult, ...] = ()
    config: tuple[DeviceConfiguration, ...] = ()


class AllocationResult(Struct, frozen=True):
    devices: DeviceAllocationResult = DeviceAllocationResult()
    node_selector: NodeSelector | None = None
    allocation_timestamp: Instant | None = None

    @property
    def conditional(self) -> bool:
        """Whether a driver must prepare some device before the pod is bound."""
        return any(result.binding_conditions for result in self.devices.results)

    @property
    def occupied(self) -> frozenset[Hold]:
        """What no other claim may have."""
        return frozenset(
            Hold(r.id, r.share_id, frozenset((name, nanos(amount)) for name, amount in r.consumed_capacity.items()))
            for r in self.devices.results
            if not r.admin_access
        )


class ResourceClaimConsumerReference(Struct, frozen=True):
    api_group: str = ""
    resource: str = ""
    name: str = ""
    uid: str = ""


class AllocatedDeviceStatus(Struct, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    conditions: tuple[Condition, ...] = ()


class ResourceClaimStatus(Struct, frozen=True):
    allocation: AllocationResult | None = None
    reserved_for: tuple[ResourceClaimConsumerReference, ...] = ()
    devices: tuple[AllocatedDeviceStatus, ...] = ()


class ResourceClaim(KubeObject, frozen=True):
    api = Api(_VERSION, "resourceclaims", older=BETA_VERSIONS, reshape=reshaped_claim)
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()


class ResourceClaimTemplateSpec(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(KubeObject, frozen=True):
    api = Api(_VERSION, "resourceclaimtemplates", older=BETA_VERSIONS, reshape=reshaped_template)
    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()
