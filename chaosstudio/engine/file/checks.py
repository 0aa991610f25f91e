"""What can be found wrong with an experiment file before anything runs.

Each function returns its problems by their place in the file.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from chaosstudio.data.base_models import Invalid
from chaosstudio.data.wording import did_you_mean, listed
from chaosstudio.domain.kinds import MODEL_KINDS, PEER_KINDS, TOOL_KINDS
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.state import STATE_VARIABLE
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.file.cases import WrittenCases
from chaosstudio.engine.file.places import (
    HOOKS,
    OF_A_CASE,
    OF_A_TARGET,
    OF_AN_INJECTION,
    TAKES_VARIABLES,
    texts_in,
)
from chaosstudio.engine.file.schema import ExperimentFile, FileProfile
from chaosstudio.engine.file.variables import names_in, unset_in
from chaosstudio.faults.profile import may_appear_later

_KINDS_NEEDED = {
    "standard": TOOL_KINDS,
    "writes": (*TOOL_KINDS, *PEER_KINDS),
    "incidents": (*TOOL_KINDS, *PEER_KINDS),
    "swarm": (*TOOL_KINDS, *PEER_KINDS),
    "llm": MODEL_KINDS,
}


def variable_problems(
    file: ExperimentFile,
    written: WrittenCases,
    environ: Mapping[str, str],
    env_files: Mapping[str, Mapping[str, str]],
    is_secret: Mapping[str, bool],
) -> dict[str, str]:
    """Find the variables that are not set, or that stand where none may."""
    cases, of_cases = written.cases, written.shared_variables
    state = [STATE_VARIABLE] if file.scenario.state else []
    for_hooks = ["CHAOS_RUN_ID", "CHAOS_TASK", *(["CHAOS_CASE_ID"] if cases else [])]
    for_hooks += [*of_cases, *state]
    per_run = [*for_hooks, "CHAOS_MCP_CONFIG", "CHAOS_RESULT_FILE"]
    has_turns = cases and all(case.turns for case in cases)
    per_run += ["CHAOS_TURN", "CHAOS_HISTORY_FILE"] if has_turns else []
    for target in file.scenario.targets:
        per_run.append(f"CHAOS_{'COMMAND' if target.command else 'URL'}_{target.name.upper()}")
    problems = {}
    for place, text in texts_in(file):
        of_a_target = OF_A_TARGET.match(place)
        if place.startswith(("agent.command", "agent.env")):
            late = per_run
        elif place.startswith(HOOKS) or (of_a_target and of_a_target[2] not in ("url", "headers")):
            late = for_hooks
        elif of_a_case := OF_A_CASE.match(place):
            late = [*(cases[int(of_a_case[1])].vars if of_a_case[2] != "vars" else ()), *state]
        else:
            late = [*of_cases, *state] if place == "scenario.task" else []
        values = {**environ, **dict.fromkeys(late, "later")}
        if of_a_target:
            values |= env_files[file.scenario.targets[int(of_a_target[1])].name]
        if names_in(text) and not TAKES_VARIABLES.match(place):
            problems[place] = (
                "This is stored, so it takes no variable. They work in the task, "
                "answer_contains, an injection's arguments, a target, the agent, and the hooks."
            )
        elif unset := unset_in(text, values):
            problems[place] = _why_unset(unset[0], late, has_state=bool(state))
        elif OF_AN_INJECTION.match(place) and any(map(is_secret.get, names_in(text))):
            problems[place] = "A profile is stored in clear, so it takes no secret variable."
    return problems


def _why_unset(name: str, late: list[str], *, has_state: bool) -> str:
    if name == STATE_VARIABLE:
        advice = (
            "Only commands, env, cwd and tasks take it." if has_state else "Add scenario.state."
        )
        return f"The variable {name} is not set here. {advice}"
    hint = f" {did_you_mean(name, late)}" if late and name.startswith("CHAOS_") else ""
    return f"The variable {name} is not set, or is empty.{hint}"


def profile_problems(
    file: ExperimentFile,
    scenario: ScenarioSpec,
    catalog: Catalog,
    limits: Limits,
    *,
    before_base_run: bool,
) -> dict[str, str]:
    """Find the profiles and verifiers that could never work."""
    problems: dict[str, str] = {}
    names, kinds = set(), set(scenario.kinds.values())
    for index, entry in enumerate(file.profiles):
        name = entry.name
        try:
            if name in names:
                raise Invalid({"name": f"'{name}' is in the list twice."})
            if isinstance(entry, FileProfile):
                late = (may_appear_later(i, scenario, catalog) for i in entry.injections)
                known = Catalog() if before_base_run and any(late) else catalog
                entry.check_against(scenario, known, limits)
            elif kinds.isdisjoint(needed := _KINDS_NEEDED[entry.preset]):
                problem = f"It needs a target of the kind {listed(needed, 'or')}."
                raise Invalid({"preset": problem})
        except Invalid as invalid:
            problems |= {f"profiles[{index}].{k}": text for k, text in invalid.fields.items()}
        names.add(name)
    for index, rule in enumerate(file.verifiers):
        found = rule.problems(scenario, catalog)
        problems |= {f"verifiers[{index}].{field}": text for field, text in found.items()}
    return problems


def gate_problems(file: ExperimentFile, scenario: ScenarioSpec) -> dict[str, str]:
    """Find the gates on a task score that some run would not have."""
    bare = [case.id for case in scenario.cases if not case.expect]
    if scenario.expect or file.verify or (scenario.cases and not bare):
        return {}
    whose = f", and the case '{bare[0]}' has none" if bare else ""
    problem = f"There is no task score without expectations{whose}. Add scenario.expect, or verify."
    return {f"{at}.min_task_score": problem for at, g in file.gates.items() if g.min_task_score}


def program_problem(
    program: str, written: str, folder: Path, environ: Mapping[str, str]
) -> str | None:
    """Return why a program cannot start in a folder. `written` is how the file names it."""
    if os.sep not in program:
        found = shutil.which(program, path=environ.get("PATH"))
        return None if found else f"There is no program '{written}' on the PATH."
    if not (folder / program).is_file():
        return f"There is no file '{written}' in {folder}."
    return None if os.access(folder / program, os.X_OK) else f"Run `chmod +x {written}`."
