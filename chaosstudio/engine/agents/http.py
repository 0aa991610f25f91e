"""An agent that runs as a service: it is posted a task and endpoints, and replies with a report."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json, TooDeep, load_json_lines
from chaosstudio.domain.cases import Case
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.report import Report, RunOutcome
from chaosstudio.engine.agents.conversation import Prompt, converse
from chaosstudio.engine.executor import AgentResult, Cancelled, ExperimentAborted, OpenRun
from chaosstudio.net.posting import DeliveryFailed, NoAnswer, WebhookClient, WebhookReply
from chaosstudio.traces.steps import Step, StepKind, Trace

RETRY_WAITS_S = (1, 3)
_BUSY = (429, 503)


class HttpAgent:
    no_calls_advice = (
        "Have the agent call the `endpoints` that it is posted, and check that it can reach them."
    )

    def __init__(
        self,
        task: str,
        cases: Mapping[str, Case],
        url: str,
        headers: Mapping[str, str],
        client: WebhookClient,
        limits: Limits,
    ) -> None:
        self._task, self._cases, self._url, self._headers = task, cases, url, headers
        self._client, self._limits = client, limits
        self._cancelled = Future[Any]()

    def cancel(self) -> None:
        with suppress(InvalidStateError):
            self._cancelled.set_result(None)

    def run(self, run: OpenRun) -> AgentResult:
        if (case := self._cases.get(run.endpoints.case)) and case.turns:
            return converse(run, case.turns, partial(self._deliver, run))
        return self._deliver(run, None)

    def _deliver(self, run: OpenRun, prompt: Prompt | None) -> AgentResult:
        """Post the task. Only a request that cannot have been acted on is sent again."""
        waits_s = list(RETRY_WAITS_S)
        while True:
            began = time.monotonic()
            try:
                result = self._ask(run, prompt)
                break
            except DeliveryFailed as failure:
                if not (failure.is_transient and waits_s):
                    tries = "" if waits_s else f", {len(RETRY_WAITS_S) + 1} times in a row"
                    message = f"The agent's address {failure}{tries}."
                    raise ExperimentAborted(run.redactor().text(message)) from None
                wait([self._cancelled], waits_s.pop(0))
        took_ms = result.report.duration_ms or (time.monotonic() - began) * 1000
        report = result.report.model_copy(update={"duration_ms": took_ms})
        return replace(result, report=report.filled_from_trace())

    def _ask(self, run: OpenRun, prompt: Prompt | None) -> AgentResult:
        endpoints = run.endpoints
        request: dict[str, Json] = {
            "run_id": endpoints.run_id,
            "task": self._task,
            "endpoints": dict(endpoints.urls),
            "otlp_endpoint": endpoints.otlp_url,
        }
        if case := self._cases.get(endpoints.case):
            request |= {"task": case.task or self._task, "case_id": case.id, "vars": case.vars}
        message_id, calls_before = endpoints.run_id, 0
        if prompt:
            request |= {"task": prompt.message, "turn": prompt.number, "history": prompt.history}
            # A receiver may drop a message whose id it has seen.
            message_id, calls_before = f"{message_id}-{prompt.number}", run.call_count()
        try:
            reply = self._post(message_id, request)
        except NoAnswer as silence:
            outcome = RunOutcome.TIMED_OUT if silence.timed_out else RunOutcome.CRASHED
            return _broke_down(outcome, str(silence))
        if 200 <= reply.status < 300:
            return AgentResult(report_in(reply.text, self._limits))
        if (reply.status >= 500 and reply.status not in _BUSY) or run.call_count() > calls_before:
            return _broke_down(RunOutcome.CRASHED, reply.description)
        raise DeliveryFailed(reply.description, is_transient=reply.status in _BUSY)

    def _post(self, message_id: str, request: Json) -> WebhookReply:
        """Post from a thread of its own, since a blocked request cannot be cancelled."""
        reply = Future[WebhookReply]()

        def post() -> None:
            try:
                reply.set_result(self._client.post(self._url, message_id, request, self._headers))
            except Exception as error:  # noqa: BLE001 - `result` raises it again
                reply.set_exception(error)

        if not self._cancelled.done():
            threading.Thread(target=post, daemon=True).start()
            wait([reply, self._cancelled], return_when=FIRST_COMPLETED)
        if not reply.done():
            raise Cancelled
        return reply.result()


def _broke_down(outcome: RunOutcome, ending: str) -> AgentResult:
    trace = Trace(steps=(Step(kind=StepKind.ERROR, text=f"The agent {ending}."),))
    return AgentResult(Report(outcome=outcome, trace=trace), ending)


def report_in(body: str, limits: Limits) -> Report:
    """Read the agent's reply: a report, a trace, or else its answer as plain text."""
    try:
        data = load_json_lines(body, limits.max_trace_depth)
    except TooDeep as error:
        raise DeliveryFailed(f"gave a reply that cannot be used: {error}") from None
    except ValueError:
        data = body
    if not isinstance(data, dict | list) or not data:
        return Report(answer=(data if isinstance(data, str) else body).strip() or None)
    try:
        return parse(Report, Report.fields_in(data))
    except Invalid as invalid:
        raise DeliveryFailed(f"gave a reply that is no report. {invalid}".rstrip(".")) from None
