"""The review packet: a run as a PDF."""

from collections.abc import Sequence

from django.conf import settings
from django.db.models import Count, Q
from django.template.loader import render_to_string
from django.utils import timezone

from apps.comparison.models import ExportFailed
from apps.comparison.overview import SHOWN_FINDINGS, Overview
from apps.comparison.pdf import NoPango, render_pdf
from apps.comparison.sharing import visible_events, visible_history
from apps.comparison.timeline import details_of, timeline_of
from apps.diagnosis.postmortems import postmortem_of
from apps.judging.history import episodes_of, judgements_of, root_cause_of
from apps.runs.models import Run
from apps.runs.records import calls_of, rows_of
from chaosstudio.data.jsondata import dump_json
from chaosstudio.data.wording import printable
from chaosstudio.domain.verdicts import JudgedEpisode
from chaosstudio.faults.profile import profile_yaml

MAX_BARS, MAX_EPISODES, MAX_STEPS, MAX_TOOLS, MAX_FINDINGS = 80, 12, 60, 40, 30
MAX_HISTORY = 20
STYLESHEET = settings.STATICFILES_DIRS[0] / "packet.css"
NO_PANGO = (
    "PDF export needs the Pango library on the machine that runs the worker. On Debian or Ubuntu: "
    "`apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0`. On macOS: "
    "`brew install pango`. The JSON export works without it."
)


def pdf_of(html: str) -> bytes:
    try:
        return render_pdf(printable(html), STYLESHEET.read_text(encoding="utf-8"))
    except NoPango:
        raise ExportFailed(NO_PANGO) from None


def packet_html(run: Run, *, is_shared: bool = False) -> str:
    """Render the packet. For a share link, leave out all that the link's page does not show."""
    overview, episodes = Overview(run), episodes_of(run)
    worst = sorted(episodes, key=lambda episode: episode.verdict.points if episode.verdict else -1)
    firsts = [episode.events[0] for episode in worst[:MAX_EPISODES]]
    charted = rows_of(run).filter(seq__in=_charted(overview, worst))
    events = list(visible_events(run, charted, is_shared=is_shared))
    by_seq = {event.seq: event for event in events}
    unscored = [event for event in events if event.triggered and not event.episode]
    by_tool = calls_of(run).values("tool")
    tools = by_tool.annotate(calls=Count("pk"), faulted=Count("pk", filter=~Q(fired="")))
    details = details_of(run, [by_seq[seq] for seq in firsts])
    timeline = timeline_of(events, run.scenario_spec.kinds)
    context = {
        "run": run,
        "overview": overview,
        "is_shared": is_shared,
        "history": visible_history(run, judgements_of(run)[:MAX_HISTORY], is_shared=is_shared),
        "made_at": timezone.now(),
        "findings": overview.summary.findings[: SHOWN_FINDINGS if is_shared else MAX_FINDINGS],
        "timeline": timeline,
        "uncharted": overview.call_count
        - sum(not bar.label.is_seen_elsewhere for bar in timeline.bars),
        "tools": tools.order_by("-calls", "tool")[:MAX_TOOLS],
        "other_tools": max(tools.count() - MAX_TOOLS, 0),
        "episodes": list(zip(worst, details, strict=False)),
        "exposures": details_of(run, unscored[: MAX_EPISODES - len(firsts)]),
        "other_episodes": len(episodes) - len(firsts),
        "steps": run.trace.steps[:MAX_STEPS] if run.trace else (),
        "other_steps": max(len(run.trace.steps) - MAX_STEPS, 0) if run.trace else 0,
    }
    if not is_shared:
        context |= {
            "cause": root_cause_of(run) if run.profile_id else None,
            "postmortem": (written := postmortem_of(run)) and written.account,
            "repeat": _repeat_request(run),
            "yaml": profile_yaml(run.profile_spec) if run.profile_spec else "",
        }
    return render_to_string("comparison/packet.html", context)


def _repeat_request(run: Run) -> str:
    ids = {"scenario": run.scenario_id, "profile": run.profile_id, "base_run": run.base_run_id}
    return dump_json({**{k: str(pk) for k, pk in ids.items() if pk}, "seed": run.seed}, indent=2)


def _charted(overview: Overview, worst_first: Sequence[JudgedEpisode]) -> list[int]:
    """The calls to chart: all of a short run, or the worst episodes and their neighbours."""
    if overview.call_count <= MAX_BARS or not worst_first:
        return list(range(1, MAX_BARS + 1))
    seqs = [episode.events[0] for episode in worst_first[:MAX_EPISODES]]
    for episode in worst_first[:MAX_BARS]:
        seqs += [*episode.events[:3], episode.events[0] - 1, episode.events[-1] + 1]
    return list(dict.fromkeys(seqs))[:MAX_BARS]
