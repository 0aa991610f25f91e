"""Starting, completing and cancelling runs."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import UUID

from chaosstudio.config import PREFIX, Config
from chaosstudio.data.base_models import Invalid, Record, parse
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.engine.agents.command import RESULT_FILE, BadResult, read_result
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.engine.store import StoreError, heartbeat
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.integrations.rest import MAX_WAIT_S, Page, Query, RestClient
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.toolkit.state import STATE, StartedRun

__all__ = ["cancel_runs", "complete_run", "start_run"]

IdOrSpec = str | dict[str, Json]


class _Stored(Record):
    id: UUID
    name: str


_VERDICT_FIELDS = {
    "id",
    "url",
    "status",
    "status_reason",
    "score",
    "task_score",
    "classes",
    "findings",
}


class _ActiveRun(TrialResult):
    endpoints: dict[str, str]


def start_run(
    scenario: IdOrSpec,
    profile: IdOrSpec,
    base_run: str | None = None,
    system_name: str | None = None,
    seed: int | None = None,
    secrets: Mapping[str, str] | None = None,
    case: str | None = None,
) -> dict[str, Json]:
    """Start a chaos run, and set CHAOS_URL_<TARGET> for the processes that follow."""
    STATE.attempts += 1
    STATE.undo.close()
    api = _client(secrets or {})
    owner = _scenario_id(api, scenario)
    body = {
        "scenario": str(owner),
        "profile": str(_profile_id(api, profile, owner)),
        "base_run": base_run and str(_parse_id("base_run", base_run)),
        "system_name": system_name,
        "seed": seed,
        **({"case": case} if case else {}),
    }
    run = api.parsed(_ActiveRun, api.send("POST", "/runs", body))
    folder = Path(STATE.undo.enter_context(TemporaryDirectory(prefix="chaosstudio-")))
    STATE.undo.enter_context(heartbeat(lambda: api.send("GET", f"/runs/{run.id}")))
    STATE.runs.append(started := StartedRun(api, run.id, folder / "result.json"))
    STATE.export({"CHAOS_RUN_ID": str(run.id), RESULT_FILE: str(started.result_file)})
    STATE.export({f"CHAOS_URL_{name.upper()}": url for name, url in run.endpoints.items()})
    # What is returned goes into Chaos Toolkit's journal, and an endpoint holds the run's token.
    return run.model_dump(mode="json", include={"id", "url", "seed"})


def complete_run(
    report: dict[str, Json] | None = None, wait_s: float = MAX_WAIT_S
) -> dict[str, Json]:
    """End the latest run, and wait for its verdict. The report defaults to CHAOS_RESULT_FILE."""
    if not STATE.runs:
        raise Invalid({"": "No run has been started. Put start_run earlier in the method."})
    run = STATE.runs[-1]
    given_report = _read_result_file(run) if report is None else parse(Report, report)
    run.api.send("POST", f"/runs/{run.id}/complete", given_report)
    judged = run.api.parsed(TrialResult, run.api.judged(run.id, float(wait_s)))
    return judged.model_dump(mode="json", include=_VERDICT_FIELDS)


def cancel_runs() -> list[str]:
    """A rollback: cancel the runs that are still active, and give their ids."""
    runs, cancelled, problems = STATE.runs, [], []
    STATE.clear()
    for run in runs:
        try:
            found = run.api.parsed(TrialResult, run.api.send("GET", f"/runs/{run.id}"))
            if found.status == "active":
                run.api.send("POST", f"/runs/{run.id}/cancel")
                cancelled.append(str(run.id))
        except StoreError as error:
            problems.append(f"Run {run.id} was not cancelled. {error}")
    if problems:
        raise StoreError(" ".join(problems))
    return cancelled


def _client(secrets: Mapping[str, str]) -> RestClient:
    own = {PREFIX + name.upper(): secrets[name] for name in ("url", "api_key") if secrets.get(name)}
    given = Config.read({**os.environ, **own}).variables
    return RestClient(given.url, given.api_key)


def _read_result_file(run: StartedRun) -> Report:
    """Read the agent's report. No file is an error, since Chaos Toolkit only warns of a crash."""
    if not run.result_file.exists():
        raise BadResult(
            f"The agent wrote nothing to {RESULT_FILE}, so it may have crashed. "
            "Have it write its answer there, or give complete_run a `report`."
        )
    return read_result(run.result_file, Config.read(os.environ).limits)


def _parse_id(field: str, given: object) -> UUID:
    try:
        return UUID(str(given))
    except ValueError:
        raise Invalid({field: f"'{given}' is not an id. Give a UUID."}) from None


def _scenario_id(api: RestClient, given: IdOrSpec) -> UUID:
    if not isinstance(given, dict):
        return _parse_id("scenario", given)
    spec = parse(ScenarioSpec, given)
    stored = _store(api, "/scenarios", spec.model_dump(mode="json"), {})
    if any(PROTOCOLS[target.kind].has_tool_list for target in spec.targets):
        api.send("POST", f"/scenarios/{stored}/discover")
    return stored


def _profile_id(api: RestClient, given: IdOrSpec, scenario: UUID) -> UUID:
    if not isinstance(given, dict):
        return _parse_id("profile", given)
    owner = {"scenario": str(scenario)}
    body = parse(ProfileSpec, given).model_dump(mode="json") | owner
    return _store(api, "/profiles", body, owner)


def _store(api: RestClient, path: str, body: dict[str, Json], among: Query) -> UUID:
    """Create it, or replace the one of the same name, as an experiment file does."""
    if earlier := _find_by_name(api, path, body["name"], among):
        api.send("PUT", f"{path}/{earlier}", body)
        return earlier
    return api.parsed(_Stored, api.send("POST", path, body, repeat=False)).id


def _find_by_name(api: RestClient, path: str, name: str, among: Query) -> UUID | None:
    after = None
    while True:
        page = api.parsed(Page, api.send("GET", path, query={**among, "after": after}))
        rows = [parse(_Stored, row) for row in page.results]
        found = next((row.id for row in rows if row.name == name), None)
        if found or not page.next:
            return found
        after = rows[-1].id
