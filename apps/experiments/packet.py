"""An experiment as a PDF."""

from django.template.loader import render_to_string

from apps.base.errors import Conflict
from apps.comparison.documents import document_job, fetch_document
from apps.comparison.packet import pdf_of
from apps.comparison.timeline import details_of
from apps.experiments.models import Experiment, Packet
from apps.experiments.results import show_experiment
from apps.experiments.tables import case_tables, profile_rows, variant_table
from apps.judging.history import episodes_of, judged_events
from apps.runs.models import Run
from apps.runs.records import rows_of
from chaosstudio.engine.experiments.result import ExperimentStatus, ProfileResult

MAX_DETAILED, MAX_CASES, COLUMNS = 20, 200, 10


def fetch_packet(*, experiment: Experiment) -> Packet | None:
    if experiment.status == ExperimentStatus.RUNNING:
        raise Conflict("This experiment is still running. Export it once it has ended.")
    revisions = experiment.variants().values_list("revision", flat=True)
    fields = {"experiment": experiment, "version": str(sum(revisions) or experiment.revision)}
    return fetch_document(Packet, experiment.workspace_id, lambda: fields)


def render_packet(experiment: Experiment) -> bytes:
    shown = show_experiment(experiment)
    worst_first = sorted(shown.profiles, key=lambda p: (not p.failures, p.figures.score or 0))
    sections = [
        (profile, _worst_event(profile) if rank < MAX_DETAILED else [])
        for rank, profile in enumerate(worst_first)
    ]
    context = {
        "experiment": shown,
        "sections": sections,
        "invocation": experiment.plan.invocation,
        "case_tables": case_tables(shown, shown.cases_worst_first[:MAX_CASES], COLUMNS),
        "more_cases": len(shown.cases[MAX_CASES:]),
        "profile_rows": profile_rows(shown),
        "variants": variant_table(shown),
    }
    return pdf_of(render_to_string("experiments/packet.html", context))


def _worst_event(profile: ProfileResult) -> object:
    if profile.worst is None:
        return []
    run = Run.find(profile.worst.id, "catalog")
    if not (episodes := episodes_of(run)):
        return details_of(run, list(judged_events(run, rows_of(run).exclude(fired="")[:1])))
    worst = min(episodes, key=lambda episode: episode.verdict.points if episode.verdict else -1)
    return details_of(run, list(judged_events(run, rows_of(run).filter(seq=worst.events[0]))))


PACKET_JOB = document_job(Packet, lambda packet: [render_packet(packet.experiment)])
