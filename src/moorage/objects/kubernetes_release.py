"""What differs between Kubernetes releases. Code elsewhere reads these fields, and never compares versions."""

import re
from collections.abc import Iterator, Mapping
from typing import Final

import msgspec

from moorage.errors import InputError

OLDEST, DEFAULT, NEWEST = 30, 34, 37


class KubernetesRelease:
    def __init__(self, minor: int = DEFAULT, gates: Mapping[str, bool] | None = None, *, mended: bool = False) -> None:
        """A gate turns its feature on before the release that made it the default, or off afterwards.

        `mended` leaves out the defects that only a prediction of kube-scheduler should have.
        """
        self._minor = minor
        self.version: Final = f"1.{minor}"
        self.unused_gates: Final = dict(gates or {})

        def since(first: int, gate: str = "") -> bool:
            return self.unused_gates.pop(gate, minor >= first)

        self.affinity_label_keys: Final = since(31, "MatchLabelKeysInPodAffinity")
        """The API server keeps pod affinity's matchLabelKeys and mismatchLabelKeys, and merges them."""
        self.scores_running_sidecars: Final = since(32)
        """A node's score adds its pods' sidecars to their containers. Otherwise they count as init containers."""
        self.counts_volume_attachments: Final = since(32)
        """Towards a node's limit, beside its pods' volumes."""
        self.reports_unnamed_nodes: Final = since(32)
        """The message says which plugin's PreFilter left nodes out."""
        self.balance_skips_best_effort: Final = since(33)
        self.in_place_resize: Final = since(33, "InPlacePodVerticalScaling")
        """A container that is being resized counts for the most of what it asks for and what it has."""
        self.words_volume_affinity_as_mismatch: Final = since(33)
        self.words_claim_in_use_as_unavailable: Final = since(34)
        self.dynamic_resources: Final = since(34, "DynamicResourceAllocation")
        """kube-scheduler has the DynamicResources plugin, whose PostFilter shortens some messages."""
        self.post_filter_skips_claimless: Final = minor == 33
        """That PostFilter leaves the message of a pod without claims alone."""
        self.all_needs_a_device: Final = since(33)
        """Otherwise allocationMode All is met where no device matches, by an empty allocation."""
        self.serves_devices_as_v1: Final = since(34)
        self.guards_admin_access: Final = since(34)
        """A claim may ask for it only in a namespace with the label. Earlier it was alpha, with another label."""
        self.sidecar_host_ports: Final = since(34)
        self.oversized_is_unresolvable: Final = since(34)
        """Preemption does not try a node whose allocatable is less than the request."""
        self.pod_level_resources: Final = since(34, "PodLevelResources")
        """Otherwise the API server drops `spec.resources`."""
        self.hides_taints: Final = since(34)
        """The message does not name the taint that is not tolerated."""
        self.nominates_slow_bindings: Final = since(35, "NominatedNodeNameForExpectation")
        """`nominatedNodeName` is written for a pod that waits at Permit or has work at PreBind."""
        self.numeric_tolerations: Final = since(NEWEST + 1, "TaintTolerationComparisonOperators")
        """The operators `Gt` and `Lt`."""
        self.declared_features: Final = since(36, "NodeDeclaredFeatures")
        self.pod_level_resize: Final = since(36, "InPlacePodLevelResourcesVerticalScaling")
        self.scores_image_volumes: Final = since(36)
        self.requeues_victims_at_pre_bind: Final = since(36)
        """Otherwise they are deleted."""
        self.suspended_jobs_resize: Final = since(36, "MutablePodResourcesForSuspendedJobs")
        self.started_jobs_move: Final = since(36, "MutableSchedulingDirectivesForSuspendedJobs")
        """A suspended Job's template may change even if the Job has run before."""
        self.resize_compares_sums: Final = since(37)
        """A pod counts for the most of its sums before, during and after a resize, not for each container's most."""
        self.image_volumes_raise_ceiling: Final = since(37)
        """Like containers, they add to the bytes that a node must hold for ImageLocality's full score."""
        self.requires_csi_drivers: Final = since(37, "VolumeLimitScaling")
        """A CSIDriver's `preventPodSchedulingIfMissing` is heeded."""
        self.scores_storage_capacity: Final = since(37, "StorageCapacityScoring")
        self.reports_victims: Final = since(37)
        """The message says where a pod preempts how many others."""
        self.stateful_set_max_unavailable: Final = since(37, "MaxUnavailableStatefulSet")
        self.balance_scores_change: Final = since(36)
        """BalancedAllocation scores what the pod does to a node's balance, not the balance itself."""
        self.native_pod_groups: Final = since(36, "GenericWorkload")
        """The gate is off by default, and is taken to be on where the input uses the API."""
        self.serves_groups_as_beta: Final = since(37)
        self.group_priority_must_match: Final = since(37)
        """kube-scheduler refuses the members of a native PodGroup whose priority is not theirs."""
        jobs_make_groups = since(37, "WorkloadWithJob") and self.native_pod_groups
        self.job_scheduling: Final = jobs_make_groups and minor >= 37
        """A Job's `spec.scheduling` becomes a PodGroup. Its gate is likewise taken to be on."""
        self.indexed_jobs_are_gangs: Final = jobs_make_groups and minor < 37
        """Those that run all their completions at once."""

        # Devices. While a gate is off, the API server drops its fields.
        self.consumable_capacity: Final = since(36, "DRAConsumableCapacity")
        """Claims may share a device and ask for capacity, and there is distinctAttribute."""
        self.partitionable_devices: Final = since(36, "DRAPartitionableDevices")
        """Counters, and a choice of nodes for each device."""
        self.device_taints: Final = since(36, "DRADeviceTaints")
        self.device_taint_rules: Final = (since(37, "DRADeviceTaintRules") or not since(35)) and self.device_taints
        """They have had a gate of their own since 1.35."""
        self.device_binding_conditions: Final = since(36, "DRADeviceBindingConditions")
        self.device_extended_resources: Final = since(36, "DRAExtendedResource")
        """A DeviceClass supplies an extended resource on the nodes that have no device plugin for it."""
        self.implicit_extended_resources: Final = since(35)
        """Every DeviceClass supplies a resource that is named after it. Otherwise such a request gets no device."""
        self.quota_joins_extended_resources: Final = since(35) and self.device_extended_resources
        """A claim's devices also count towards quotas on their class's extended resources."""
        self.init_containers_reuse_devices: Final = since(35)
        """For extended resources. Otherwise each gets devices of its own."""
        self.scores_extended_devices: Final = since(35)
        """The resource scorers count a class's devices as its extended resource."""
        self.scores_first_available: Final = since(35)
        self.skips_unready_pools: Final = since(35)
        """Otherwise an incomplete pool's devices are handed out, and an invalid pool fails the attempt."""
        self.counters_span_pool: Final = since(35)
        """Otherwise a device draws on the counters of its own slice."""
        self.picks_devices_in_order: Final = since(36)
        """Otherwise the search tries every order, and one request may get several shares of one device."""
        self.all_as_any_alternative: Final = since(36)
        """Otherwise allocationMode All works only as the first of firstAvailable."""

        # Defects of the allocator, which give away what is not there or refuse what is.
        self.shares_draw_once: Final = mended or since(35)
        """Otherwise each new share of a device draws on its counters again."""
        self.shares_draw_counters: Final = mended or since(36)
        """Otherwise a device that is held in shares leaves its counters to others."""
        self.search_returns_counters: Final = mended or since(37)
        """Otherwise a device that the search tries and then gives up may keep its counters until the search ends."""
        self.checks_capacity_of_pick: Final = mended or since(35) or not self.consumable_capacity
        """Otherwise the last check for a request's n-th device is made on the n-th device of its slice."""
        self.claims_only_lacking_resources: Final = mended or since(35)
        """Otherwise a pod that needs any claim on a node also claims what a device plugin supplies there."""
        self.distinct_compares_values: Final = mended or since(35)
        """Otherwise distinctAttribute only keeps a claim from having one device twice."""
        self.distinct_among_all_devices: Final = mended or since(37)
        """Otherwise distinctAttribute remembers only the latest device of each request."""

    def predates(self, minor: int) -> bool:
        """For tables that date their own rows, such as the fields of the API."""
        return self._minor < minor


class ReleaseChoice(msgspec.Struct, frozen=True):
    """What `--kubernetes-version` and `--feature-gates` say."""

    minor: int | None = None
    gates: Mapping[str, bool] = {}

    def resolve(
        self, detected: int | None, *, has_devices: bool = False, mended: bool = False
    ) -> tuple[KubernetesRelease, list[str]]:
        """With the warnings that the choice calls for. A cluster that has the device API has its gate on."""
        minor = next(given for given in (self.minor, detected, DEFAULT) if given is not None)
        shown = {"DynamicResourceAllocation": True} if has_devices else {}
        release = KubernetesRelease(min(max(minor, OLDEST), NEWEST), {**shown, **self.gates}, mended=mended)
        return release, list(_warnings(minor, release))


DETECT: Final = ReleaseChoice()


def _warnings(minor: int, release: KubernetesRelease) -> Iterator[str]:
    if not OLDEST <= minor <= NEWEST:
        yield f"Kubernetes 1.{minor} is not known, so the rules of {release.version} are used"
    if not release.checks_capacity_of_pick:
        yield f"this answer has kube-scheduler {release.version}'s defects with shared devices; `run` has none"
    if release.unused_gates:
        yield f"these feature gates have no effect in Moorage: {', '.join(release.unused_gates)}"


def minor_of(version: str) -> int | None:
    """Of a version as kubelets, API servers and users write it, such as `v1.31.4-eks-2d5f260` or `1.31`."""
    match = re.match(r"v?1\.([0-9]{1,3})($|[-.+])", version.strip())
    return int(match[1]) if match else None


def parse_choice(version: str | None, gates: str | Mapping[str, bool] | None) -> ReleaseChoice:
    minor = None if version is None else minor_of(version)
    if version is not None and minor is None:
        raise InputError(f"--kubernetes-version: expected a release such as 1.{DEFAULT}, not {version!r:.80}")
    if isinstance(gates, str):
        gates = dict(map(_gate, filter(str.strip, gates.split(","))))
    return ReleaseChoice(minor, gates or {})


def _gate(text: str) -> tuple[str, bool]:
    match = re.fullmatch(r"\s*(?:kube:)?(\w+)\s*=\s*(?:(1|t|true)|0|f|false)\s*", text, re.IGNORECASE | re.ASCII)
    if match is None:
        raise InputError(f"--feature-gates: expected NAME=true or NAME=false, not {text!r:.80}")
    return match[1], bool(match[2])
