"""What an experiment's runs will take of the model, going by its base runs."""

from collections.abc import Iterable
from dataclasses import dataclass

from chaosstudio.data.wording import amount, counted
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.judge.metrics import cost_of
from chaosstudio.judge.record import RunRecord

TURNS_TO_RECOVER = 1
"""Those that a run adds to its base run's, as for one retry."""


@dataclass(frozen=True)
class Estimate:
    runs: int
    live_calls: int
    cost: float | None

    def __str__(self) -> str:
        priced = "" if self.cost is None else f", costing about {amount(self.cost)}"
        calls = counted(self.live_calls, "live model call")
        return f"about {calls} for {counted(self.runs, 'more run')}{priced}"


def estimate(runs: Iterable[tuple[RunRecord, ProfileSpec | None]]) -> Estimate:
    """Estimate some runs, each given as its base run and its profile."""
    count = calls = 0
    cost: float | None = 0
    for base, profile in runs:
        count, own = count + 1, live_calls_under(profile, base)
        if own:
            calls, whole = calls + own, cost_of(base)
            cost = (
                None
                if cost is None or whole is None
                else cost + whole * own / base.model_calls.live
            )
    return Estimate(count, calls, cost)


def estimate_search(base: RunRecord, runs: int) -> Estimate:
    """Estimate runs whose first faults are spread evenly over the base run's calls."""
    if not (turns := base.model_calls.live):
        return Estimate(runs, 0, None)
    is_replayed = any(target.replays_turns for target in base.scenario.targets)
    calls = round(runs * ((turns / 2 if is_replayed else turns) + TURNS_TO_RECOVER))
    whole = cost_of(base)
    return Estimate(runs, calls, None if whole is None else whole * calls / turns)


def live_calls_under(profile: ProfileSpec | None, base: RunRecord) -> int:
    """Return how many of a run's model calls would be live, if its first fault fires at once."""
    if not base.model_calls.live or profile is None:
        return base.model_calls.live
    targets = {target.name: target for target in base.scenario.targets}
    live, has_fired = TURNS_TO_RECOVER, False
    for start in (event.start for event in base.events):
        target = targets[start.target]
        live += target.kind in MODEL_KINDS and (has_fired or not target.replays_turns)
        has_fired = has_fired or any(
            one.matches(target, start.tool, start.method, start.arguments)
            for one in profile.injections
        )
    return live if has_fired else base.model_calls.live
