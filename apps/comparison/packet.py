"""The review packet: a run as a PDF."""

import threading
from collections.abc import Iterator, Sequence
from typing import NoReturn

from django.conf import settings
from django.db.models import Count, Q
from django.template.loader import render_to_string
from django.utils import timezone

from apps.comparison.models import ExportFailed
from apps.comparison.overview import SHOWN_FINDINGS, Overview
from apps.comparison.sharing import history_without_names, without_names
from apps.comparison.timeline import details_of, timeline_of
from apps.diagnosis.postmortems import postmortem_of
from apps.judging.history import episodes_of, history_of, judged_events, root_cause_of
from apps.runs.models import Event, Run
from apps.runs.records import rows_of
from chaosstudio.data.jsondata import dump_json
from chaosstudio.data.wording import printable
from chaosstudio.domain.verdicts import JudgedEpisode
from chaosstudio.faults.profile_yaml import profile_yaml

MOST_BARS, MOST_EPISODES, MOST_STEPS, MOST_TOOLS, MOST_FINDINGS = 80, 12, 60, 40, 30
STYLESHEET = settings.STATICFILES_DIRS[0] / "packet.css"
NO_PANGO = (
    "PDF export needs the Pango library on the machine that runs the worker. On Debian or Ubuntu: "
    "`apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0`. On macOS: "
    "`brew install pango`. The JSON export works without it."
)

_one_at_a_time = threading.Lock()
"""Pango's font maps are not safe to share between threads."""


def render_pdf(run: Run, *, is_shared: bool = False) -> Iterator[bytes]:
    yield pdf_of(packet_html(run, is_shared=is_shared))


def pdf_of(html: str) -> bytes:
    try:
        import weasyprint
    except OSError:
        raise ExportFailed(NO_PANGO) from None

    class NoFetching(weasyprint.URLFetcher):  # type: ignore[misc]
        def fetch(self, url: str, headers: object = None) -> NoReturn:
            raise ValueError("A review packet loads nothing.")

    with _one_at_a_time:
        style = weasyprint.CSS(
            string=STYLESHEET.read_text(encoding="utf-8"), url_fetcher=NoFetching()
        )
        pdf = weasyprint.HTML(string=printable(html), url_fetcher=NoFetching()).write_pdf(
            stylesheets=[style]
        )
    return bytes(pdf)


def packet_html(run: Run, *, is_shared: bool = False) -> str:
    """For a share link, it leaves out all that the link's page does not show."""
    overview, episodes = Overview(run), episodes_of(run)
    worst = sorted(episodes, key=lambda episode: episode.verdict.points if episode.verdict else -1)
    firsts = [episode.events[0] for episode in worst[:MOST_EPISODES]]
    events = list(judged_events(run, rows_of(run).filter(seq__in=_charted(overview, worst))))
    events = without_names(events) if is_shared else events
    by_seq = {event.seq: event for event in events}
    unscored = [event for event in events if event.triggered and not event.episode]
    by_tool = Event.objects.filter(run=run).values("tool")
    context = {
        "run": run,
        "overview": overview,
        "is_shared": is_shared,
        "history": history_without_names(run) if is_shared else history_of(run),
        "made_at": timezone.now(),
        "findings": overview.summary.findings[: SHOWN_FINDINGS if is_shared else MOST_FINDINGS],
        "timeline": timeline_of(events, run.scenario_spec.kinds),
        "uncharted": overview.call_count - len(events),
        "tools": by_tool.annotate(
            calls=Count("pk"), faulted=Count("pk", filter=~Q(fired=""))
        ).order_by("-calls", "tool")[:MOST_TOOLS],
        "episodes": list(
            zip(worst, details_of(run, [by_seq[seq] for seq in firsts]), strict=False)
        ),
        "exposures": details_of(run, unscored[: MOST_EPISODES - len(firsts)]),
        "other_episodes": len(episodes) - len(firsts),
        "steps": run.trace.steps[:MOST_STEPS] if run.trace else (),
        "other_steps": max(len(run.trace.steps) - MOST_STEPS, 0) if run.trace else 0,
    }
    if not is_shared:
        context |= {
            "cause": root_cause_of(run) if run.profile_id else None,
            "postmortem": (written := postmortem_of(run)) and written.account,
            "repeat": _request_for(run),
            "yaml": profile_yaml(run.profile_spec) if run.profile_spec else "",
        }
    return render_to_string("comparison/packet.html", context)


def _request_for(run: Run) -> str:
    ids = {"scenario": run.scenario_id, "profile": run.profile_id, "base_run": run.base_run_id}
    return dump_json({**{k: str(pk) for k, pk in ids.items() if pk}, "seed": run.seed}, indent=2)


def _charted(overview: Overview, worst_first: Sequence[JudgedEpisode]) -> list[int]:
    """Every call of a short run. Of a long one, the worst episodes and the calls around them."""
    if overview.call_count <= MOST_BARS or not worst_first:
        return list(range(1, MOST_BARS + 1))
    seqs = [episode.events[0] for episode in worst_first[:MOST_EPISODES]]
    for episode in worst_first[:MOST_BARS]:
        seqs += [*episode.events[:3], episode.events[0] - 1, episode.events[-1] + 1]
    return list(dict.fromkeys(seqs))[:MOST_BARS]
