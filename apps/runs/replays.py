"""The recordings from which a chaos run's replayed targets answer."""

from apps.runs.models import Run, Status
from apps.runs.records import is_whole, read_events, rows_of
from apps.scenarios.models import Scenario
from chaosstudio.config import config
from chaosstudio.data.validation import Invalid
from chaosstudio.domain.recording import Recording
from chaosstudio.protocols.replay import replays_of


def recordings_for(scenario: Scenario, base_run: Run | None) -> dict[str, Recording]:
    if (replayed := next((t.name for t in scenario.spec.targets if t.replay), None)) is None:
        return {}
    if base_run is None:
        raise _refusal(
            f"The target '{replayed}' is replayed from a base run. Start a run with no profile, "
            "complete it, and give it as the base run."
        )
    if base_run.status == Status.ACTIVE or not is_whole(base_run):
        raise _refusal(
            f"The target '{replayed}' is replayed from this run, which has not finished. Complete "
            "it, and wait until it is scored."
        )
    events = list(read_events(base_run, rows_of(base_run)))
    catalog = scenario.catalog.with_unknown(base_run.catalog.tools)
    recordings = replays_of(scenario.spec, events, catalog)
    limits = config().limits
    if sum(recording.size for recording in recordings.values()) > limits.max_reply_bytes:
        limit = limits.cite("max_reply_bytes")
        raise _refusal(f"Its replies are more bytes than {limit}. Replay a shorter base run.")
    return recordings


def _refusal(message: str) -> Invalid:
    return Invalid({"base_run": message})
