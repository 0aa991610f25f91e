"""Starting a run, watching it, and ending it."""

from typing import Any
from urllib.parse import urlsplit

from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse
from django.shortcuts import redirect
from django_htmx.http import HttpResponseClientRedirect

from apps.base.errors import NotFound, Refused
from apps.base.forms import FormState
from apps.base.rendering import paginate, render
from apps.base.rest import read_json
from apps.judging.judges import judge_keys
from apps.profiles.models import Profile
from apps.profiles.services import why_it_cannot_fire
from apps.runs import services
from apps.runs.base_runs import BaseRuns
from apps.runs.found_traces import span_notes
from apps.runs.labels import CallLabel
from apps.runs.models import BULKY, Event, Run, RunWithoutTrace, SlimRun, Status
from apps.runs.records import read_outcomes, tallies_of
from apps.runs.schemas import RunInput, show_event
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.report import Report
from chaosstudio.protocols import urls_by_protocol

LIVE_EVENTS = 25
KEEP_ALIVE_S = 3600
OUTCOMES = [
    ("", "Let the judge read the answer"),
    ("success", "It reported success"),
    ("partial", "It reported a partial result"),
    ("failed", "It reported a failure"),
    ("escalated", "It handed over to a person"),
    ("crashed", "It crashed"),
    ("timed_out", "It hung"),
]


def _report_of(form: FormState, upload: "UploadedFile[bytes] | None") -> Report:
    if upload and form.get("trace"):
        raise Invalid({"trace": "Paste the trace or upload it, not both."})
    max_bytes = config().limits.max_trace_bytes
    source = upload.read(max_bytes + 1) if upload else form.get("trace").encode()
    fields: dict[str, Json] = form.filled("answer", "outcome")
    try:
        if upload or source:
            fields["trace"] = read_json(source, "The trace", lines=True)
        if upload and fields["trace"] == []:
            raise Invalid({"trace": "The file is empty."})
    except Refused as refusal:
        raise Invalid({"trace": str(refusal)}) from None
    return parse(Report, fields)


@page("chaos-studio/profiles/<uuid:pk>/start", "start_run", view=Role.EDITOR, change=Role.EDITOR)
def start(request: MemberRequest, profile: Profile) -> HttpResponse:
    form = FormState.posted(request)
    if request.method == "POST":
        with form.catch_errors():
            return redirect(_start(profile, form))
    bases = BaseRuns(profile.scenario)
    if request.method != "POST":
        form.values = {"base_run": bases.default(), **FormState.from_query(request).values}
    return render(
        request,
        "runs/start.html",
        profile=profile,
        problems=why_it_cannot_fire(profile.spec, profile.scenario),
        form=form,
        bases=bases,
        options=bases.options(form.get("base_run")),
    )


def _start(profile: Profile, form: FormState) -> Run:
    # The user may paste a run's link in place of its id.
    pasted = form.get("base_run_id").rpartition("=")[2]
    ids = {"scenario": profile.scenario_id, "base_run": pasted or form.get("base_run") or None}
    try:
        given = parse(RunInput, {**form.filled("system_name", "seed"), **ids})
        return services.start_run(
            scenario=profile.scenario,
            profile=profile,
            base_run=Run.find(given.base_run, *BULKY) if given.base_run else None,
            system_name=given.system_name or "",
            seed=given.seed,
        )
    except NotFound as missing:
        raise Invalid({"base_run_id": str(missing)}) from None
    except Invalid as invalid:
        place = {"base_run": "base_run_id"} if pasted else {}
        errors = {place.get(name, name): text for name, text in invalid.fields.items()}
        raise Invalid(errors) from None


def active_page(request: MemberRequest, run: Run, form: FormState) -> HttpResponse:
    if request.member.can_edit:
        services.keep_alive(run=run)
    endpoints = run.endpoints() if request.member.can_edit else {}
    targets = run.scenario_spec.targets
    real = [target for target in targets if target.name not in run.stand_ins]
    return render(
        request,
        "runs/active.html",
        form=form,
        targets=[(target, endpoints.get(target.name)) for target in targets],
        hosts=[*dict.fromkeys(urlsplit(t.url).netloc if t.url else t.runner_only for t in real)],
        snippets=_snippets_for(run, endpoints) if endpoints else [],
        outcomes=OUTCOMES,
        **_progress(request, run),
    )


def _progress(request: MemberRequest, run: Run) -> dict[str, Any]:
    events = Event.objects.filter(run=run).order_by("-seq")
    shown = paginate(request, events, LIVE_EVENTS, "calls")
    newest = events[max(shown.start_index() - 1, 0) : shown.end_index()]
    kinds = run.scenario_spec.kinds
    calls = [
        CallLabel(show_event(run.scenario_spec, event), kinds)
        for event in read_outcomes(run, newest)
    ]
    return {
        "run": run,
        "calls": calls,
        "page": shown,
        "tallies": tallies_of(run),
        "has_spans": span_notes(run).exists(),
    }


@page("runs/<uuid:pk>/live", "live")
def live(request: MemberRequest, run: SlimRun) -> HttpResponse:
    """Refresh an active run's calls, or redirect once the run's status has changed.

    Polling does not keep the run alive, since a forgotten run is often in a forgotten tab.
    """
    if run.status != request.GET.get("status"):
        return HttpResponseClientRedirect(run.get_absolute_url()) if request.htmx else redirect(run)
    if run.status != Status.ACTIVE:
        return HttpResponse(status=204)
    return render(request, "runs/live.html", **_progress(request, run))


@page("runs/<uuid:pk>/complete", "complete", view=None, change=Role.EDITOR)
def complete(request: MemberRequest, run: RunWithoutTrace) -> HttpResponse:
    form = FormState.posted(request)
    with form.catch_errors():
        report = _report_of(form, request.FILES.get("trace_file"))
        services.complete_run(run=run, report=report, also_secret=judge_keys())
        return redirect(run)
    return active_page(request, run, form)


@page("runs/<uuid:pk>/cancel", "cancel", view=None, change=Role.EDITOR)
def cancel(request: MemberRequest, run: SlimRun) -> HttpResponse:
    services.cancel_run(run=run)
    return redirect(run)


@page("runs/<uuid:pk>/keep", "keep_run", view=None, change=Role.EDITOR)
def keep(request: MemberRequest, run: SlimRun) -> HttpResponse:
    if run.status == Status.ACTIVE:
        services.keep_alive(run=run, seconds=KEEP_ALIVE_S)
    return HttpResponse(status=204) if request.htmx else redirect(run)


def _snippets_for(run: Run, endpoints: dict[str, str]) -> list[tuple[str, str]]:
    """Return the title and code of each way to connect an agent to the run."""
    groups = urls_by_protocol(endpoints, run.scenario_spec)
    telemetry = (
        f"export OTEL_EXPORTER_OTLP_ENDPOINT={run.otlp_endpoint()}\n"
        "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
    )
    return [
        *(one for protocol, urls in groups for one in protocol.snippets(urls, run.catalog.tools)),
        ("OpenTelemetry, for a live trace", telemetry),
    ]
