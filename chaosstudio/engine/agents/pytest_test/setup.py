"""The experiment of one marked test: its marker, on top of the nearest file if there is one."""

import hashlib
import re
from pathlib import Path
from typing import get_args

from chaosstudio.data.base_models import MAX_NAME_LENGTH, Invalid, parse
from chaosstudio.data.jsondata import Json, value_at
from chaosstudio.data.wording import did_you_mean, listed
from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.cases import Expectations
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.agents.pytest_test.messages import MarkedTest
from chaosstudio.engine.experiments.plan import (
    ExperimentPlan,
    Invocation,
    PlannedProfile,
    PresetName,
)
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.file.state_checks import check_state
from chaosstudio.engine.file.variables import escaped

FUNCTIONS = "python"
"""The name of the target that holds the wrapped functions."""
FUNCTIONS_URL = "CHAOS_WRAPPED_FUNCTIONS"
WITH_NO_FILE = "{scenario: {}, transient_gate: {min_task_score: 100}}"
PRESETS = get_args(PresetName)
_OF_OTHER_TASKS = ("baseline", "variants")
_OF_ANY_AGENT = ("name", "env", "timeout_s")


class MarkedTestSetup(Setup):
    """The test takes the place of the file's agent, cases and expectations.

    Each test is a scenario of its own, so that it never replaces the file's stored one.
    """

    def __init__(
        self, test: MarkedTest, functions_url: str, limits: Limits, mask_root: str
    ) -> None:
        self._test, self._chosen = test, list[int]()
        """The places in `profiles` of those that the marker names."""
        self._written = 0
        """How many of `profiles` the file itself has."""
        self._expect: Json = {"base_run_tools": True}
        path = Path(test.file or Path(test.folder, "chaos.yaml"))
        environ = {**test.environ, FUNCTIONS_URL: functions_url}
        try:
            super().__init__(
                path, environ, limits, mask_root, text=None if test.file else WITH_NO_FILE
            )
            # Only now, since a file with no expectation may not gate on the task, and a test may.
            expect = parse(Expectations, self._expect, "scenario.expect.")
            self._scenario = self._scenario.model_copy(update={"expect": expect})
            check_state(self)
        except Invalid as invalid:
            raise self._text.locate(invalid) from None
        except ConfigError as error:
            raise self._placed(error) from None

    @property
    def entries(self) -> list[PlannedProfile | PresetName]:
        """The profiles and presets that the marker names."""
        return [self.file.entries[index] for index in self._chosen]

    def plan(self, catalog: Catalog) -> ExperimentPlan:
        test = self.redactor.text(self._test.test)
        plan = self.experiment_plan(catalog, self.file.agent.name or "pytest")
        presets = [entry for entry in self.entries if isinstance(entry, str)]
        name = _as_a_name(f"{plan.scenario.name}: {test}")
        changes = {
            "scenario": plan.scenario.model_copy(update={"name": name}),
            "base_trials": plan.settings.base_trials_for(plan.trials, presets),
            "gate": plan.gate.without_max_drop(),
            "settings": plan.settings.without_max_drop(),
            "invocation": Invocation(test=test),
        }
        return plan.model_copy(update=changes)

    def check_profiles(self, catalog: Catalog, *, before_base_run: bool = False) -> None:
        try:
            super().check_profiles(catalog, before_base_run=before_base_run)
        except ConfigError as error:
            raise self._placed(error) from None

    def _amended(self, data: Json) -> Json:
        test = self._test
        if not isinstance(data, dict):
            return data
        scenario, agent = data.get("scenario", {}), data.get("agent", {})
        profiles, targets = data.get("profiles", []), value_at(scenario, ("targets",))
        targets = targets if isinstance(scenario, dict) and "targets" in scenario else []
        shapes = ((scenario, dict), (agent, dict), (profiles, list), (targets, list))
        if not all(isinstance(value, kind) for value, kind in shapes):
            return data  # Validation names the mistake.
        if any(value_at(target, ("name",)) == FUNCTIONS for target in targets):
            problem = f"The name '{FUNCTIONS}' is for wrapped functions. Rename that target."
            raise ConfigError((None, f"scenario.targets: {problem}"))
        task = escaped(test.task) if isinstance(test.task, str) else test.task
        if isinstance(written := value_at(scenario, ("expect", "base_run_tools")), str):
            self._expect = {"base_run_tools": written}
        scenario = {
            "name": escaped(_as_a_name(test.project or "pytest")),
            **{key: value for key, value in scenario.items() if key != "cases"},
            **_given(task=task),
            "targets": [*targets, {"name": FUNCTIONS, "url": f"${{{FUNCTIONS_URL}}}"}],
            "expect": {"base_run_tools": True},
        }
        agent = {key: value for key, value in agent.items() if key in _OF_ANY_AGENT}
        return {
            **{key: value for key, value in data.items() if key not in _OF_OTHER_TASKS},
            **_given(trials=test.trials, seed=test.seed),
            "scenario": scenario,
            "agent": agent | _given(timeout_s=test.timeout_s),
            "profiles": self._with_those_of_the_marker(profiles),
        }

    def _with_those_of_the_marker(self, written: list[Json]) -> list[Json]:
        """Add the marker's profiles after the file's, and note which are to run."""
        profiles, self._written = list(written), len(written)
        for wanted in self._test.profiles or ([] if written else ["standard"]):
            names = [_name_of(entry) for entry in profiles]
            if isinstance(wanted, str) and wanted in names:
                self._chosen.append(names.index(wanted))
            elif isinstance(wanted, str) and wanted not in PRESETS:
                known = list(dict.fromkeys([*PRESETS, *filter(None, names)]))
                hint = did_you_mean(wanted, known) or f"There are {listed(known)}."
                raise ConfigError((0, f"There is no preset or profile '{wanted}'. {hint}"))
            else:
                self._chosen.append(len(profiles))
                profiles.append(wanted)
        self._chosen = list(dict.fromkeys(self._chosen or range(len(profiles))))
        return profiles

    def _placed(self, error: ConfigError) -> ConfigError:
        """Give the line 0 to each mistake that is the marker's, and not the file's."""
        test, problems = self._test, list[tuple[int | None, str]]()
        own = _given(
            trials=test.trials,
            seed=test.seed,
            **{"scenario.task": test.task, "agent.timeout_s": test.timeout_s},
        )
        for line, text in error.problems:
            entry = re.match(r"profiles\[(\d+)\](?:\.|: )", text)
            if entry and int(entry[1]) >= self._written:
                problems.append((0, text[entry.end() :]))
            else:
                is_own = line == 0 or not test.file or text.partition(":")[0] in own
                problems.append((0 if is_own else line, text))
        return ConfigError(*problems)


def _given(**values: Json) -> dict[str, Json]:
    return {key: value for key, value in values.items() if value is not None}


def _name_of(entry: Json) -> str:
    name = entry.get("preset", entry.get("name")) if isinstance(entry, dict) else entry
    return name if isinstance(name, str) else ""


def _as_a_name(text: str) -> str:
    """Cut a long text so that it still differs from those that start the same."""
    if len(text) <= MAX_NAME_LENGTH:
        return text
    digest = hashlib.sha256(ascii(text).encode()).hexdigest()[:8]
    return f"{text[: MAX_NAME_LENGTH - 10]}… {digest}"
