"""The base runs that are offered for a new chaos run."""

from apps.runs.models import BULKY, Run, Status
from apps.scenarios.models import Scenario
from chaosstudio.data.wording import counted

OFFERED = 20


class BaseRuns:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        rows = Run.objects.filter(scenario=scenario, profile=None, profile_spec=None)
        self._scored = (
            rows.filter(status=Status.SCORED)
            .only("system_name", "case", "created_at", "sealed_count", "scenario_spec", "status")
            .order_by("-created_at")
        )
        self.newest, self.count = list(self._scored[:OFFERED]), self._scored.count()

    def default(self) -> str:
        """Return the id of the newest that made calls to today's targets, or "" if none did."""
        with_calls = self._scored.filter(sealed_count__gt=0)[:OFFERED]
        return next((str(run.pk) for run in with_calls if not self._is_outdated(run)), "")

    def options(self, chosen: str) -> list[tuple[str, str]]:
        """Return the newest and the chosen one, since a list that lacks it would pick another."""
        options = {str(run.pk): self._label(run) for run in self.newest}
        if chosen and chosen not in options:
            run = Run.find_typed(chosen, *BULKY)
            options[chosen] = self._label(run) if run else "A run that no longer exists"
        return [*options.items(), ("", "None")]

    def _is_outdated(self, run: Run) -> bool:
        return not run.scenario_spec.kinds.keys() <= self._scenario.spec.kinds.keys()

    def _label(self, run: Run) -> str:
        facts = [
            *[f"Case {run.case}"] * bool(run.case),
            run.system_name or "Unnamed system",
            f"{run.created_at:%d %b %H:%M} UTC",
            counted(run.sealed_count, "call") if run.sealed_count else "no calls",
            *[run.status] * (run.status != Status.SCORED),
            *["other targets"] * self._is_outdated(run),
        ]
        return f"{', '.join(facts)} ({str(run.pk)[:8]})"
