"""Notes on a workload what applying a manifest depends on among the fields that are not kept."""

import json
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.files.hand_edits import LAST_APPLIED, hand_edits
from moorage.objects.inventory import is_stored
from moorage.objects.ownership import MANIFEST_SPEC, HandEdits, plain, template_in
from moorage.objects.pod_security import FAILED_CHECKS, failed_checks
from moorage.objects.templates import digest, hashed
from moorage.objects.workloads import (
    APPLIED_REPLICAS,
    RESTART_POLICY,
    TEMPLATE_DIGEST,
    ControllerRevision,
    CronJob,
    PodTemplate,
    Workload,
    template_of,
)


def workload_annotations(document: dict[str, Any], decoded: Workload, *, with_edits: bool = True) -> dict[str, str]:
    """Hand edits take the longest to find, and matter only where a manifest is applied over the workload."""
    present, known = decoded.metadata.annotations, decoded.spec.__struct_encode_fields__
    spec = {field: value for field, value in document.get("spec", {}).items() if field in known}
    template = template_in(spec)
    added = _digest_annotation(present, template, template_of(decoded))
    if not is_stored(decoded):
        added[RESTART_POLICY] = str(template.get("spec", {}).get("restartPolicy") or "Always")
        added[MANIFEST_SPEC] = msgspec.json.encode(spec).decode()
    elif TEMPLATE_DIGEST not in present:
        wanted = with_edits and not decoded.metadata.controller
        if wanted and (edits := hand_edits(document["metadata"], template, decoded)):
            added |= edits.annotation()
    elif added[TEMPLATE_DIGEST] != present[TEMPLATE_DIGEST] and (edits := HandEdits.of(decoded)):
        added |= msgspec.structs.replace(edits, digest="").annotation()
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        added[APPLIED_REPLICAS] = str(json.loads(present[LAST_APPLIED])["spec"]["replicas"])
    return added


def with_failed_checks(document: dict[str, Any], decoded: Workload) -> Workload:
    """Notes on the pod template which Pod Security checks it fails. A snapshot has the note already."""
    template, from_snapshot = template_of(decoded), TEMPLATE_DIGEST in decoded.metadata.annotations
    failed = failed_checks(template_in(document.get("spec", {})), whole=not from_snapshot)
    if not failed or (from_snapshot and FAILED_CHECKS in template.metadata.annotations):
        return decoded
    annotations = template.metadata.annotations | {FAILED_CHECKS: ",".join(failed)}
    template = replace(template, metadata=replace(template.metadata, annotations=annotations))
    if isinstance(decoded, CronJob):
        job = replace(decoded.spec.job_template, spec=replace(decoded.spec.job_template.spec, template=template))
        return replace(decoded, spec=replace(decoded.spec, job_template=job))
    workload: Any = decoded
    return replace(decoded, spec=replace(workload.spec, template=template))


def revision_annotations(document: dict[str, Any], decoded: ControllerRevision) -> dict[str, str]:
    template = document.get("data", {}).get("spec", {}).get("template", {})
    whole = {field: value for field, value in template.items() if field != "$patch"}
    return _digest_annotation(decoded.metadata.annotations, whole, decoded.data.spec.template)


def _digest_annotation(present: dict[str, str], whole: dict[str, Any], kept: PodTemplate) -> dict[str, str]:
    """Its first half stands for the whole template, and is all that is compared.

    A snapshot brings it along. The second half, of the fields that the snapshot kept, shows whether these have been
    edited since. It cannot be compared with a manifest's, since later versions of Moorage keep more fields.
    """
    first, _, recorded = present.get(TEMPLATE_DIGEST, "").partition("-")
    second = digest(plain(kept))
    if first and recorded not in ("", second):
        first = hashed([first, second])
    return {TEMPLATE_DIGEST: f"{first or digest(whole)}-{second}"}
