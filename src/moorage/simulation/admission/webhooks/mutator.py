"""The step of admission that stands for the mutating webhooks, and tells the user what it took them to do."""

import msgspec

from moorage.objects.meta import ObjectMeta
from moorage.objects.pod import Pod
from moorage.objects.webhooks import MutatingWebhookConfiguration
from moorage.objects.workloads import REVISION_HASH, PodTemplate
from moorage.simulation.admission.webhooks.dry_run import ServerDryRun
from moorage.simulation.admission.webhooks.evidence import Evidence
from moorage.simulation.admission.webhooks.exposure import NO_EXPOSURE, Webhooks
from moorage.simulation.admission.webhooks.mutation import Key, Mutation, describe, difference, mutated
from moorage.simulation.admission.webhooks.prediction import Prediction, Predictor
from moorage.simulation.admission.webhooks.vertical_autoscaler import autoscaler_of, recommended
from moorage.simulation.history import History
from moorage.simulation.owners import Owners, Ref, controller_of
from moorage.simulation.store import Index, Store


class _CurrentWebhooks(Index):
    kinds = (MutatingWebhookConfiguration,)

    def build(self) -> None:
        self.webhooks = Webhooks(self.store.all(MutatingWebhookConfiguration).values())

    def changed(self, old: object, new: object) -> None:
        self.build()


class _Verdict(msgspec.Struct, frozen=True):
    """For the pods of one template."""

    question: tuple[object, ...]
    mutation: Mutation
    assumptions: list[str]
    doubt: str
    certain: bool


class Mutator:
    def __init__(self, store: Store, history: History, evidence: Evidence) -> None:
        self.dry_run: ServerDryRun | None = None
        self._store, self._history, self._predictor = store, history, Predictor(evidence)
        self._evidence = evidence
        self._verdicts: dict[Ref | None, _Verdict] = {}
        """By controller, the latest."""

    def mutate(self, pod: Pod, namespace: ObjectMeta) -> tuple[Pod, bool]:
        """Also says whether the API server itself has admitted the pod."""
        controller, webhooks = controller_of(pod), self._store.index(_CurrentWebhooks).webhooks
        meta, spec = pod.metadata, pod.spec
        if not self.dry_run and self._evidence.is_blank and webhooks.exposure(namespace, meta, spec) is NO_EXPOSURE:
            return pod, False
        # A controller's pods differ in labels that name each, to which no webhook answers.
        identity = meta.labels.get(REVISION_HASH) if controller else meta.labels
        question = (namespace, webhooks, identity, meta.annotations, spec.containers, spec.init_containers)
        verdict = self._verdicts.get(controller)
        if verdict is None or verdict.question != question:
            verdict = self._verdicts[controller] = self._judge(question, pod, namespace, webhooks)
        if verdict.assumptions or verdict.doubt:
            owner = self._store.index(Owners).owner(pod)
            for assumption in verdict.assumptions:
                self._history.assume(f"{owner} gets {assumption}")
            if verdict.doubt:
                self._history.unjudged[str(owner)] = verdict.doubt
        return mutated(pod, verdict.mutation) if verdict.mutation else pod, verdict.certain

    def _judge(self, question: tuple[object, ...], pod: Pod, namespace: ObjectMeta, webhooks: Webhooks) -> _Verdict:
        owner = controller_of(pod)
        if owner and owner.kind in ("ReplicaSet", "Job"):
            owner = self._store.index(Owners).parent(owner) or owner
        answer = self.dry_run.predict(pod, owner) if self.dry_run else None
        if isinstance(answer, Prediction):
            prediction = answer
        else:
            prediction = self._predictor.predict(pod, owner, namespace, webhooks)
            if answer and answer.doubtful:
                prediction.doubts.append(answer.reason)
            elif answer:
                prediction.notes.append(f"no dry run, as {answer.reason}")
            autoscaler = autoscaler_of(self._store, owner) if owner else None
            if autoscaler and (resizes := tuple(recommended(autoscaler, pod.spec, or_minimum=not prediction.resizes))):
                prediction.resizes = resizes
                prediction.resize_grounds = f"as the VerticalPodAutoscaler {autoscaler.name} recommends"
            elif autoscaler and not prediction.resizes:
                prediction.notes.append(f"the requests of its template, as {Ref.of(autoscaler)} recommends none yet")
        return _Verdict(
            question,
            prediction.mutation,
            _assumptions(pod, prediction) + prediction.notes,
            "; ".join(prediction.doubts),
            prediction.certain,
        )


def _assumptions(pod: Pod, prediction: Prediction) -> list[str]:
    """Only of what does change this pod."""
    if not prediction.mutation:
        return []
    done = difference(PodTemplate(pod.metadata, pod.spec), mutated(pod, prediction.mutation))
    by_grounds: dict[str, dict[Key, object]] = {}
    for key, value in done.additions.items():
        by_grounds.setdefault(prediction.grounds.get(key, prediction.resize_grounds), {})[key] = value
    resize_grounds = prediction.resize_grounds or next(
        (g for k, g in prediction.grounds.items() if k[0] == "default"), ""
    )
    if done.resizes:
        by_grounds.setdefault(resize_grounds, {})
    described = {
        grounds: describe(Mutation(additions, done.resizes if grounds == resize_grounds else ()))
        for grounds, additions in by_grounds.items()
    }
    return [f"{what}, {grounds}" for grounds, what in described.items() if what]
