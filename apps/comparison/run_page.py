"""The page of a run that has ended, for members and for share links."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from apps.base.errors import NotFound
from apps.base.rendering import paginate, render
from apps.comparison.conversation_page import conversation_page, page_of
from apps.comparison.documents import download
from apps.comparison.exports import fetch_export
from apps.comparison.models import Document, Format
from apps.comparison.overview import SHOWN_FINDINGS, SHOWN_STEPS, Overview
from apps.comparison.sharing import visible_events, visible_history
from apps.comparison.timeline import details_of, timeline_of
from apps.judging.history import first_undecided, judgements_of, last_scored
from apps.judging.services import standing_result
from apps.runs.models import Run, Status
from apps.runs.records import rows_of

CALLS_PER_PAGE, DETAILED_AT_ONCE, HISTORY_PER_PAGE = 50, 5, 10


def run_page(
    request: HttpRequest, run: Run, *, here: str, exports: str, is_shared: bool = False, **more: Any
) -> HttpResponse:
    """Render the run's page, or for htmx only the event that it asks for.

    `here` is the page's URL, ending in `?` or `&`. `exports` is an export's URL without its suffix.
    """
    asked = request.GET.get("event", "")
    seq = int(asked) if asked.isascii() and asked.isdecimal() and len(asked) < 10 else None
    if seq and getattr(request, "htmx", None):
        events = list(visible_events(run, rows_of(run).filter(seq=seq), is_shared=is_shared))
        if not events:
            raise NotFound(f"This run has no event {seq}.")
        [detail] = details_of(run, events)
        return render(request, "comparison/event.html", run=run, detail=detail, here=here)
    faulted_only = "faulted" in request.GET
    rows = rows_of(run).exclude(fired="") if faulted_only else rows_of(run)
    number = (seq - 1) // CALLS_PER_PAGE + 1 if seq else request.GET.get("page")
    page = Paginator(rows, CALLS_PER_PAGE).get_page(number)
    start = max(page.start_index() - 1, 0)
    events = list(visible_events(run, rows[start : page.end_index()], is_shared=is_shared))
    timeline = timeline_of(events, run.scenario_spec.kinds)
    firsts = [bar for bar in timeline.bars if bar.event.episode == bar.event.seq]
    firsts.sort(key=lambda bar: bar.event.verdict.points if bar.event.verdict else -1)
    opened = [bar for bar in timeline.bars if bar.event.seq == seq] or firsts[:1]
    detailed = [*opened, *firsts[:DETAILED_AT_ONCE]]
    for bar, detail in zip(detailed, details_of(run, [bar.event for bar in detailed]), strict=True):
        bar.detail = detail
    overview, part = Overview(run), request.GET.get("conversation") or page_of(seq or 1)
    findings, steps = overview.summary.findings, run.trace.steps if run.trace else ()
    if is_shared:  # As its exports do, a link gives only the first of each.
        findings, steps = findings[:SHOWN_FINDINGS], steps[:SHOWN_STEPS]
    judged = (
        paginate(request, judgements_of(run), HISTORY_PER_PAGE, "history")
        if run.revision > 1
        else ()
    )
    return render(
        request,
        "comparison/run.html",
        run=run,
        overview=overview,
        is_shared=is_shared,
        undecided=first_undecided(run) if run.status == Status.FAILED else None,
        last_scored=last_scored(run) if run.status == Status.FAILED else None,
        standing=standing_result(run) if run.waits_for_model else None,
        findings=paginate(request, findings, SHOWN_FINDINGS, "findings"),
        page=page,
        faulted_only=faulted_only,
        timeline=timeline,
        # It has whole messages, which a link to the run does not give away.
        conversation=None if is_shared else conversation_page(run, part),
        opened=opened[0].event.seq if opened else None,
        steps=paginate(request, steps, SHOWN_STEPS, "steps"),
        history=visible_history(run, judged, is_shared=is_shared) if judged else (),
        history_page=judged,
        here=here,
        exports=exports,
        **more,
    )


def export_page(
    request: HttpRequest, run: Run, suffix: str, back: str, *, is_shared: bool = False
) -> HttpResponseBase:
    if suffix not in Format.values:
        raise NotFound("A run can be exported as JSON or as PDF.")
    export = fetch_export(run=run, file_format=Format(suffix), is_shared=is_shared)
    return file_or_waiting_page(request, export, suffix, back)


def file_or_waiting_page(
    request: HttpRequest, file: Document | None, suffix: str, back: str
) -> HttpResponseBase:
    if file:
        return download(file)
    waiting = render(request, "comparison/exporting.html", status=202, suffix=suffix, back=back)
    waiting["Refresh"] = "1"
    return waiting
