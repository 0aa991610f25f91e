"""A search's report as a PDF, and what it shares with the page."""

from typing import Any

from django.template.loader import render_to_string

from apps.base.errors import Conflict
from apps.comparison.documents import document_job, fetch_document
from apps.comparison.packet import pdf_of
from apps.exploration.models import Exploration, GapReport
from chaosstudio.engine.search.report import CoverageCell, SearchState, regression_tests

TOOLS_SIDE_BY_SIDE = 6


def fetch_report(*, exploration: Exploration) -> GapReport | None:
    if exploration.state == SearchState.RUNNING:
        raise Conflict("This search is still running. Export it once it has ended or is stopped.")
    fields = {"exploration": exploration, "version": exploration.saved_at.isoformat()}
    return fetch_document(GapReport, exploration.workspace_id, lambda: fields)


def render_report(exploration: Exploration) -> bytes:
    context = report_context(exploration, TOOLS_SIDE_BY_SIDE)
    return pdf_of(render_to_string("exploration/packet.html", context))


def report_context(exploration: Exploration, columns: int) -> dict[str, Any]:
    shown = exploration.shown
    called = [tool for tool in shown.coverage if tool.was_called]
    maps = []
    for start in range(0, len(called), columns):
        tools = called[start : start + columns]
        rows = [(f, [t.faults.get(f, CoverageCell()) for t in tools]) for f in shown.fault_types]
        maps.append((tools, rows))
    return {
        "exploration": shown,
        "failures": [(one, regression_tests([one])) for one in shown.failures],
        "maps": maps,
        "never_called": [tool.tool for tool in shown.coverage if not tool.was_called],
    }


REPORT_JOB = document_job(GapReport, lambda report: [render_report(report.exploration)])
