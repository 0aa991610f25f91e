"""The tools that make runs and read their results."""

from uuid import UUID

from pydantic import Field

from chaosstudio.data.base_models import Label
from chaosstudio.domain.report import Report
from chaosstudio.engine.store import StoreError
from chaosstudio.integrations.mcp_server.tool import (
    CREATES,
    DESTRUCTIVE,
    ListTool,
    Reply,
    Tool,
    reply_of,
    request,
    request_page,
)
from chaosstudio.integrations.rest import RestClient

_LISTED_FIELDS = (
    *("id", "kind", "scenario", "profile", "case", "system_name", "status", "score"),
    *("task_score", "classes", "created_at"),
)


class StartRun(Tool):
    """Start a run. Give the agent under test the `endpoints` in place of its targets' URLs.

    Calls to them reach the real targets, writes included. When the agent ends, call complete_run.
    """

    hints = CREATES

    scenario: UUID
    profile: UUID | None = None
    """Left out, this is a base run, with no faults."""
    base_run: UUID | None = None
    """A completed base run to compare with, which lets the judge prove more."""
    case: Label | None = None
    """The id of one of the scenario's cases. Left out, that of the base run."""
    system_name: Label | None = None
    """The agent and its version."""
    seed: int | None = Field(None, ge=0)
    life_s: int | None = Field(None, ge=1)
    """Left out, a run on a stable endpoint ends after five minutes in which nobody reads it."""

    def call(self, api: RestClient) -> Reply:
        return request(api, "POST", "/runs", self)


class CompleteRun(Tool, Report):
    """End a run for good with what the agent told its user, and wait for the score and findings."""

    hints = DESTRUCTIVE

    run: UUID
    wait_s: float = Field(45, ge=0, le=600)
    """How long to wait for the judge. By default, less than clients usually wait for a tool."""

    def call(self, api: RestClient) -> Reply:
        report = self.model_dump(mode="json", include=set(Report.model_fields))
        request(api, "POST", f"/runs/{self.run}/complete", report)
        try:
            return reply_of(api, api.judged(self.run, self.wait_s))
        except StoreError as error:
            advice = "The run is completed: call read_run until it is no longer `scoring`."
            raise StoreError(f"{error} {advice}") from None


class CancelRun(Tool):
    """End an active run for good, without judging it."""

    hints = DESTRUCTIVE

    run: UUID

    def call(self, api: RestClient) -> Reply:
        return request(api, "POST", f"/runs/{self.run}/cancel")


class ListRuns(ListTool):
    """List runs with their scores, newest first."""

    scenario: UUID | None = None
    profile: UUID | None = None
    status: Label | None = None
    """active, scoring, scored, inconclusive, failed, cancelled or expired."""

    def call(self, api: RestClient) -> Reply:
        return request_page(api, "/runs", vars(self), only=_LISTED_FIELDS)


class ReadRun(Tool):
    """Read a run's status, score (0 to 100), findings and metrics. Only `scored` is a verdict."""

    run: UUID

    def call(self, api: RestClient) -> Reply:
        return request(api, "GET", f"/runs/{self.run}")


class ListEvents(Tool):
    """List a run's calls in order, each with the true reply, the delivered one and its verdict."""

    run: UUID
    triggered: bool | None = None
    """True for only the calls that met a fault."""
    limit: int = Field(20, ge=1, le=100)
    after: int = Field(0, ge=0)
    """The `after` of the page before."""

    def call(self, api: RestClient) -> Reply:
        query = self.model_dump(exclude={"run"})
        return request_page(api, f"/runs/{self.run}/events", query, cursor="seq")


class ReadRootCause(Tool):
    """Read why a judged run went wrong: the defence that the agent lacks, and code that adds it."""

    run: UUID

    def call(self, api: RestClient) -> Reply:
        return request(api, "GET", f"/runs/{self.run}/root-cause")


TOOLS: dict[str, type[Tool]] = {
    "start_run": StartRun,
    "complete_run": CompleteRun,
    "cancel_run": CancelRun,
    "list_runs": ListRuns,
    "read_run": ReadRun,
    "list_events": ListEvents,
    "read_root_cause": ReadRootCause,
}
