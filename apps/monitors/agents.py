"""An agent that runs as a service: it is posted a task and endpoints, and replies with a report."""

import time

from django.db import connection

from apps.base.waking import briefly_await
from apps.judging.judges import judge_keys
from apps.monitors.models import Secrets
from apps.monitors.specs import AgentAddress
from apps.runs.models import BULKY, Run, Status
from apps.runs.records import rows_of
from apps.runs.services import complete_run
from chaosstudio.config import config
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.jsondata import Json, TooDeep, load_json_lines
from chaosstudio.data.validation import Invalid, parse
from chaosstudio.domain.report import Report, RunOutcome
from chaosstudio.net.posting import NoAnswer, Posted, Undelivered, WebhookClient
from chaosstudio.traces.steps import Step, StepKind, Trace

WAITS_S = (1, 3)
"""Only a request that cannot have been acted on is sent again."""
_BUSY = (429, 503)
FOR_NO_CALLS = "Have the agent call the `endpoints` that it is posted."


class AgentTrouble(Exception):
    """The address does not work, which says nothing about how the agent copes with faults."""


class ServedAgent:
    def __init__(self, address: AgentAddress, secrets: Secrets) -> None:
        self._url = secrets.agent_url or address.url
        self._secrets, limits = secrets, config().limits
        self._courier = WebhookClient(
            config().egress, secrets.signing_secret, address.timeout_s, limits.max_trace_bytes
        )

    @property
    def secrets(self) -> list[str]:
        return [*self._secrets.texts, *judge_keys()]

    def play(self, run: Run) -> Run:
        """Gives the run once it has been judged. Raises AgentTrouble."""
        complete_run(run=run, report=self.report_on(run), also_secret=self.secrets)
        while (run := Run.find(run.pk, *BULKY)).status == Status.SCORING:
            time.sleep(0.1)
        return run

    def report_on(self, run: Run) -> Report:
        try:
            return self._report_on(run)
        except Undelivered as trouble:
            redactor = Redactor([*self.secrets, run.token or ""])
            raise AgentTrouble(redactor.text(f"The agent's address {trouble}.")) from None

    def _report_on(self, run: Run) -> Report:
        request = {
            "run_id": str(run.pk),
            "task": run.scenario_spec.task,
            "endpoints": run.endpoints(),
            "otlp_endpoint": run.otlp_endpoint(),
        }
        connection.close()  # The wait may be long.
        for wait_s in (*WAITS_S, None):
            began = time.monotonic()
            try:
                report = self._ask(run, request)
                break
            except Undelivered as trouble:
                if wait_s is None or not trouble.may_pass:
                    tries = f", {len(WAITS_S) + 1} times in a row" * (wait_s is None)
                    raise Undelivered(f"{trouble}{tries}") from None
                time.sleep(wait_s)
        took_ms = report.duration_ms or (time.monotonic() - began) * 1000
        return report.model_copy(update={"duration_ms": took_ms})

    def _ask(self, run: Run, request: Json) -> Report:
        try:
            reply = self._courier.post(self._url, str(run.pk), request, self._secrets.agent_headers)
        except NoAnswer as silence:
            outcome = RunOutcome.TIMED_OUT if silence.timed_out else RunOutcome.CRASHED
            return _broke_down(outcome, f"The agent {silence}.")
        if 200 <= reply.status < 300:
            return _report_in(reply)
        if (reply.status >= 500 and reply.status not in _BUSY) or _has_called(run):
            return _broke_down(RunOutcome.CRASHED, f"The agent {reply.complaint}.")
        raise Undelivered(reply.complaint, may_pass=reply.status in _BUSY)


def _has_called(run: Run) -> bool:
    """The drain brings a call to the database within moments."""
    return bool(briefly_await(lambda: rows_of(run).exists() or None))


def _broke_down(outcome: RunOutcome, how: str) -> Report:
    return Report(outcome=outcome, trace=Trace(steps=(Step(kind=StepKind.ERROR, text=how),)))


def _report_in(reply: Posted) -> Report:
    """The body of `complete`, or else the answer as plain text."""
    try:
        data = load_json_lines(reply.text, config().limits.max_trace_depth)
    except TooDeep as error:
        raise Undelivered(f"gave a reply that cannot be used: {error}") from None
    except ValueError:
        data = reply.text
    if not isinstance(data, dict | list) or not data:
        return Report(answer=(data if isinstance(data, str) else reply.text).strip() or None)
    try:
        return parse(Report, Report.fields_in(data))
    except Invalid as invalid:
        raise Undelivered(f"gave a reply that is no report. {invalid}".rstrip(".")) from None
