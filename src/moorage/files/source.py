"""The documents of one file, bundle or cluster to objects."""

import re
from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from moorage.errors import InputError, nearest
from moorage.files import kustomize
from moorage.files.api_versions import version_problem
from moorage.files.cluster_autoscaler import config_map
from moorage.files.decoding import decode, is_foreign_revision, naming_errors, without_nulls
from moorage.files.documents import Head, decode_head, documents_in, json_list
from moorage.files.inputs import File
from moorage.files.items import ItemDecoder, needs_document
from moorage.files.json_lists import JsonList, UnusualError
from moorage.files.limits import check_limits, is_far_from_limits
from moorage.files.operators.queues import kueue_configuration
from moorage.files.pod_security import SecurityNotes
from moorage.files.quirks import (
    SOME_NAMESPACES,
    dump_text,
    has_quoted_nulls,
    is_of_some_namespaces,
    is_plain,
    with_nulls_restored,
)
from moorage.files.refusals import Review, is_from_server, is_idle_hook, is_plainly_sound, review
from moorage.files.repeats import Repeats
from moorage.files.settled import SPARED_KINDS
from moorage.files.text import opened
from moorage.objects.custom import group_of
from moorage.objects.hooks import is_hook
from moorage.objects.inventory import Inventory, OtherDocument, is_stored
from moorage.objects.kinds import KINDS, kind_of, name_of
from moorage.objects.kubernetes_release import minor_of
from moorage.objects.meta import KubeObject, Namespace, ObjectMeta, from_document
from moorage.objects.node import Node
from moorage.objects.pod import Pod

# Annotations on a snapshot's List. They tell a kind of which there were none from one that could not be read.
LISTED_KINDS = "moorage.io/listed-kinds"
ABSENT_KINDS = "moorage.io/absent-kinds"
FORBIDDEN_KINDS = "moorage.io/forbidden-kinds"
SERVED_KINDS = "moorage.io/served-kinds"
INCOMPLETE = "moorage.io/incomplete"
UNJUDGED = "moorage.io/unjudged"
LOST_ZONES = "moorage.io/lost-zones"
KUBERNETES_VERSION = "moorage.io/kubernetes-version"

_SAME_SPEC = ("autoscaling/v1",)
"""Versions whose manifests give what is read under the same names as the preferred one."""

_NOT_MODELLED = {
    "ValidatingWebhookConfiguration",
    "MutatingAdmissionPolicy",
    "ValidatingAdmissionPolicy",
}
_NEEDED_BY_PODS = ("ServiceAccount", "ConfigMap", "Secret")
_Item = tuple[KubeObject | None, bytes | None]
_MAX_WARNINGS = 50
_CHART_TEMPLATE = re.compile(r"# Source: (\S{1,500}/templates/\S+)")


class Source:
    """Decodes the objects of one file or bundle, or of a live cluster, into the inventory."""

    def __init__(self, inventory: Inventory, name: str, *, in_bundle: bool = False) -> None:
        self.inventory = inventory
        self.name = name
        self.objects: list[KubeObject] = []
        self.reviews: list[Review] = []
        """Of the manifests that have faults."""
        self.is_empty = True
        """It has shown neither an object, of any kind, nor a list that a server gave."""
        self._in_bundle = in_bundle
        self._in_folder = self._is_snapshot = False
        self._documents = 0
        self._decoder, self._security, self._repeats = ItemDecoder(inventory), SecurityNotes(), Repeats()
        self._after_manifest = False
        """Stored objects come in runs too, and are spared the search for repeats."""
        self._lists: Counter[str] = Counter()
        inventory.sources.append(self.objects)

    def read(self, file: File, implied_kind: str = "", *, quoted_nulls: bool = False) -> bool:
        """False if the file is blank."""
        self.name, self._in_folder, self._documents = file.name, file.in_folder, 0
        if file.path and not quoted_nulls and self._add_piecemeal(file.path, implied_kind):
            return True
        content = file.content()
        with naming_errors(self.name):
            if not quoted_nulls and is_plain(content) and self._add_list(content, implied_kind):  # spares a copy
                return True
            text = dump_text(content)
            del content
            quoted_nulls = quoted_nulls or has_quoted_nulls(text)
            if not quoted_nulls and self._add_list(text, implied_kind):
                return True
            if templates := set(_CHART_TEMPLATE.findall(text)):
                self.inventory.chart_templates[len(self.inventory.sources) - 1] = templates
            documents, is_blank = documents_in(text), not text or text.isspace()
            del text
            for document in documents:
                self._add_document(with_nulls_restored(document) if quoted_nulls else document, implied_kind)
        if not self._in_bundle and is_of_some_namespaces(self._lists):
            self.inventory.gaps[self.name] = f"{SOME_NAMESPACES}; dump it with --all-namespaces"
        return not is_blank

    def _add_piecemeal(self, path: str | Path, implied_kind: str) -> bool:
        """False, with nothing added, unless the file is one JSON list with its items on lines of their own."""
        with opened(path) as stream:
            try:
                listed = JsonList(stream)
                kind = _kind_of_items(listed.head.kind, listed.head.api_version) or implied_kind
                items = list(listed.items(partial(self._decode_ahead, kind, deepcopy(self._security))))
            except (UnusualError, msgspec.DecodeError, RecursionError):
                return False
        with naming_errors(self.name):
            implied_kind = self._begin_list(listed.head, implied_kind)
            for found, item in items:
                if item is not None:
                    self._add_item(item, implied_kind, found)
                elif found:
                    self._documents += 1
                    self.is_empty = False
                    self.objects.append(found)
        return True

    def _decode_ahead(self, implied_kind: str, security: SecurityNotes, piece: memoryview) -> _Item:
        """The object with its text. A running pod, as most are, goes without unless there is more to learn from it."""
        found = self._decoder.decode(piece, implied_kind)
        if type(found) is Pod:
            uid, namespace = found.metadata.uid, found.metadata.namespace
            if uid and namespace and namespace not in security.restricted and is_far_from_limits(found, len(piece)):
                return found, None
        elif type(found) is Namespace:
            security.note(found)
        elif found is None:
            head = decode_head(piece)  # or the cut was wrong
            if head.items or ((head.kind or implied_kind) == "Namespace" and "." not in head.api_version):
                raise UnusualError  # it may restrict a namespace, and the pods after it would have lost their text
        return found, bytes(piece)

    def _begin_list(self, head: Head, implied_kind: str) -> str:
        """Returns the kind of the items that name none."""
        of_items = _kind_of_items(head.kind, head.api_version)
        self._note_list(f"{of_items}List", msgspec.json.decode(head.metadata or b"{}"))
        return of_items or implied_kind

    def _add_list(self, text: str | bytes | bytearray, implied_kind: str) -> bool:
        """False unless the text is one JSON list."""
        if head := json_list(text):
            self.add_json(head.items or (), self._begin_list(head, implied_kind))
        return head is not None

    def is_in_shorthand(self) -> bool:
        """Whether its nodes are made up, and not written out as manifests. A snapshot hides how they were written."""
        nodes = [found for found in self.objects if type(found) is Node]
        if any(node.metadata.creation_timestamp for node in nodes):
            return False
        lacks_version = any(found.kind == "Node" and found.lacks_version for found in self.reviews)
        return lacks_version or self._is_snapshot or any(map(is_stored, nodes))

    def add_json(self, items: Iterable[Raw | bytes], implied_kind: str) -> None:
        for item in items:
            self._add_item(item, implied_kind)

    def _add_item(self, item: Raw | bytes, implied_kind: str, found: KubeObject | None = None) -> None:
        """`found` is the item, if it has been decoded."""
        searched = self._after_manifest
        repeat = self._repeats.find(item) if searched else None
        found = repeat or found or self._decoder.decode(item, implied_kind)
        self._after_manifest = is_manifest = repeat is not None or (found is not None and not is_stored(found))
        if found is None or (is_manifest and not (repeat or is_plainly_sound(found, item))):
            self._add_document(msgspec.json.decode(item), implied_kind)
            return
        self._documents += 1
        self.is_empty = False
        self._keep_unfinished(found, item)
        if is_manifest and searched and not repeat:
            self._repeats.remember(found)
        if is_manifest and type(found) is Pod:
            self.inventory.pod_manifests.data[self.objects[-1].key] = bytes(item)

    def _add_document(self, document: Any, implied_kind: str) -> None:
        if type(document) is Raw:
            self.add_json([document], implied_kind)
            return
        if isinstance(document, list):
            for item in document:
                self._add_document(item, implied_kind)
            return
        if document is None or document == {}:
            return
        self._documents += 1
        name = (document.get("kind") or implied_kind) if isinstance(document, dict) else None
        if not name or not isinstance(name, str):
            self._refuse_kindless(document)
        elif _is_list(name, document):
            self._note_list(name, document.get("metadata"))
            of_items = _kind_of_items(name, str(document.get("apiVersion")))
            self._add_document(document.get("items"), of_items or implied_kind)
        else:
            self.is_empty, before = False, len(self.objects)
            if name == "ConfigMap" and document.get("apiVersion") in ("v1", None):
                self._add_config_map(document)
            elif kind := self._recognise(name, document):
                whole = self.inventory.unfinished is None
                if not needs_document(kind, whole=whole) and (decoded := _stored_object(kind, document)):
                    self._keep_unfinished(decoded, document)
                else:
                    self._add_object(kind, without_nulls(document))
            self._review(name, document, self.objects[before:])

    def _review(self, kind: str, document: dict[str, Any], objects: list[KubeObject]) -> None:
        if objects and type(objects[0]) is Pod and not is_stored(objects[0]):
            self.inventory.pod_manifests[objects[0].key] = document
        if "." in group_of(version := str(document.get("apiVersion") or "")):
            self._note_kind(version, kind, document)
        if kind in _NEEDED_BY_PODS and not is_from_server(document) and isinstance(document.get("metadata"), dict):
            self._note_needed(kind, document["metadata"])
        from_chart = len(self.inventory.sources) - 1 in self.inventory.chart_templates
        if found := review(kind, document, self.inventory.namespace, from_chart=from_chart):
            self.reviews.append(replace(found, objects=objects))

    def _note_kind(self, version: str, kind: str, document: dict[str, Any]) -> None:
        metadata = document.get("metadata")
        if isinstance(metadata, dict) and not (is_from_server(document) or is_idle_hook(document)):
            name = f"{metadata.get('namespace') or self.inventory.namespace}/{kind}/{metadata.get('name') or ''}"
            self.inventory.manifest_kinds.setdefault((version[:320], kind[:80]), []).append(name[:400])

    def _note_needed(self, kind: str, metadata: dict[str, Any]) -> None:
        key = str(metadata.get("namespace") or self.inventory.namespace), kind, str(metadata.get("name"))
        annotations = metadata.get("annotations")
        hook = isinstance(annotations, dict) and is_hook(KubeObject(ObjectMeta(annotations=annotations)))
        self.inventory.after_hooks[key] = not hook and self.inventory.after_hooks.get(key, True)

    def _add_config_map(self, document: dict[str, Any]) -> None:
        try:
            if found := config_map(document):
                self._keep(found, document)
            elif configuration := kueue_configuration(document):
                self._recognise(configuration["kind"], configuration)
        except InputError as error:
            self.warn(str(error))

    def _add_object(self, kind: type[KubeObject], document: dict[str, Any]) -> None:
        metadata = document.get("metadata")
        if isinstance(metadata, dict) and not metadata.get("name") and "generateName" in metadata:
            metadata["name"] = f"{metadata['generateName']}{len(self.inventory.sources)}-{self._documents}"
        if not isinstance(metadata, dict) or not metadata.get("name"):
            raise InputError(f"{name_of(kind)} (object {self._documents}): metadata.name is missing")
        title = f"{name_of(kind)} {'/'.join(str(metadata[f]) for f in ('namespace', 'name') if metadata.get(f)):.320}"
        try:
            decoded = decode(kind, document)
        except InputError as error:
            custom = kind.api.custom or kind in self.inventory.plugin_kinds.values()
            if not (custom and is_from_server(document)):
                raise InputError(f"{title}: {error}") from None
            self.warn(f"{title}: {error}; it is left out")  # the API server checks little of a custom resource
            return
        self._keep(decoded, document)

    def _keep_unfinished(self, found: KubeObject, written: Raw | bytes | dict[str, Any]) -> None:
        self._keep(found, written)
        if type(found) in SPARED_KINDS and self.inventory.unfinished is not None:
            self.inventory.unfinished.append((self.objects[-1], written, self.name))

    def _keep(self, found: KubeObject, written: Raw | bytes | dict[str, Any]) -> None:
        if found.api.namespaced != bool(found.metadata.namespace):
            namespace = self.inventory.namespace if found.api.namespaced else ""
            found = replace(found, metadata=replace(found.metadata, namespace=namespace))
        try:
            check_limits(found, None if isinstance(written, dict) else len(written))
        except InputError as error:
            raise InputError(f"{type(found).__name__} {found.key:.320}: {error}") from None
        self.objects.append(found if self._is_snapshot else self._security.added_to(found, written))

    def _recognise(self, name: str, document: dict[str, Any]) -> type[KubeObject] | None:
        """Other API groups reuse names such as Service and Job, so the group must match too."""
        version = str(document.get("apiVersion") or "")
        group, kind = group_of(version), kind_of(name, version)
        if own := self.inventory.plugin_kinds.get((group, name)):
            return own
        if kind and (not version or "." not in group or group == group_of(kind.api.version)):
            if version not in ("", *kind.api.versions) and (
                is_from_server(document) or not (version in _SAME_SPEC or version_problem(name, version))
            ):
                self.warn(f"{name} has apiVersion {version}, and is read as {kind.api.version}")
            return kind
        if not name.isascii():
            raise InputError(f"object {self._documents}: the kind {name!r:.80} has letters that are not ASCII")
        if group == kustomize.GROUP:
            raise InputError(
                f"object {self._documents} is a kustomization, which is not rendered; give its folder to -k"
            )
        if name in _NOT_MODELLED:
            self.warn(f"{name} objects are ignored: validating webhooks and admission policies need --server-dry-run")
        elif "." not in group and is_from_server(document) and (meant := _meant_kind(name)):
            self.warn(f"unknown kind {name!r:.80} is ignored; did you mean {meant!r}?")
        elif "." in group:
            source = len(self.inventory.sources) - 1
            self.inventory.other_documents.append(OtherDocument(self.name, source, document | {"kind": name}))
        return None

    def _refuse_kindless(self, document: Any) -> None:
        if self._in_bundle:
            return
        if isinstance(document, dict) and ("items" in document or "metadata" in document):
            cut_short = "; is the file cut short?" if "items" in document else ""
            raise InputError(f"object {self._documents} has no kind{cut_short}")
        problem = f"object {self._documents} is not a Kubernetes object, as it has no kind: {document!r:.80}"
        if not self._in_folder:
            raise InputError(problem)
        self.warn(problem)

    def _note_list(self, name: str, metadata: Any) -> None:
        self._lists[name] += 1
        self.is_empty &= name == "List" and not metadata  # kubectl's has some, and a rendered release's has none
        annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
        self._is_snapshot |= annotations is not None  # no other list has any

        def names(annotation: str) -> list[str]:
            text = str(annotations.get(annotation, "")) if isinstance(annotations, dict) else ""
            return list(filter(None, text.split(",")))

        known = {kind.__name__: kind for kind in self.inventory.plugin_kinds.values()} | KINDS

        def kinds(annotation: str) -> list[type[KubeObject]]:
            return [known[kind] for kind in names(annotation) if kind in known]

        if self.inventory.server_minor is None:
            self.inventory.server_minor = next(map(minor_of, names(KUBERNETES_VERSION)), None)
        if names(INCOMPLETE):
            self.inventory.gaps[self.name] = "was saved from an incomplete input"
        self.inventory.unjudged |= dict.fromkeys(names(UNJUDGED), f"it was left out when {self.name} was saved")
        self.inventory.lost_zones.update(names(LOST_ZONES))
        if kind := known.get(name.removesuffix("List")):
            self.inventory.listed.add(kind)
        self.inventory.served.update(entry.rpartition("/")[::2] for entry in names(SERVED_KINDS))
        self.inventory.listed.update(kinds(LISTED_KINDS))
        self.inventory.absent.update(kinds(ABSENT_KINDS))
        self.inventory.unreadable |= dict.fromkeys(kinds(FORBIDDEN_KINDS), "forbidden when the snapshot was taken")

    def warn(self, problem: str) -> None:
        warnings = self.inventory.warnings
        full = len(warnings) >= _MAX_WARNINGS
        warning = "more warnings about the files are left out" if full else f"{self.name}: {problem}"
        if warning not in warnings:
            warnings.append(warning)


def _stored_object(kind: type[KubeObject], document: dict[str, Any]) -> KubeObject | None:
    """Most of a dump needs neither its nulls removed nor its spelling checked."""
    metadata = document.get("metadata")
    is_dumped = isinstance(metadata, dict) and metadata.get("uid") and metadata.get("name")
    if not is_dumped:
        return None
    try:
        found = from_document(kind, document)
    except msgspec.ValidationError:
        return None
    return None if is_foreign_revision(found) else found


def _kind_of_items(list_kind: str, api_version: str) -> str:
    """The items of a typed list need have no apiVersion of their own."""
    name = list_kind.removesuffix("List")
    return kind.__name__ if (kind := kind_of(name, api_version)) else name


def _is_list(kind: str, document: dict[str, Any]) -> bool:
    may_be_null = kind.endswith("List") or "kind" not in document
    return kind == "List" or isinstance(document.get("items"), list) or (may_be_null and "items" in document)


@cache
def _meant_kind(name: str) -> str | None:
    return nearest(name, KINDS, cutoff=0.85)
