"""Declaring a fact about a tool from a verdict, and giving a run today's declarations.

A declaration says what a tool is, so it holds for earlier runs too. The task, the targets, the
expectations, the budgets and the verifiers say what was asked of the agent, and stay as they were.
"""

from collections.abc import Iterator, Mapping

from django.db import transaction

from apps.base.errors import Conflict
from apps.judging.models import EventVerdict
from apps.runs.models import LaterFacts, Run
from apps.scenarios.models import Scenario, without_headers
from apps.scenarios.services import change_scenario, require_in_use
from chaosstudio.data.base_models import parse
from chaosstudio.data.jsondata import dump_json
from chaosstudio.domain.scenario import ScenarioSpec, ToolFacts
from chaosstudio.domain.verdicts import Declaration

Tools = Mapping[str, ToolFacts]


def offered_on(run: Run, seqs: list[int]) -> dict[int, tuple[Declaration, ...]]:
    """Return the declarations that would settle the episodes of these events, by event."""
    rows = EventVerdict.objects.filter(run=run, seq__in=seqs).values_list("seq", "offered")
    return {seq: offered.declarations for seq, offered in rows if offered}


@transaction.atomic
def declare(*, run: Run, seq: int, line: str) -> Declaration:
    """Add to the run's scenario the declaration with this line, of those offered on the event."""
    offered = offered_on(run, [seq]).get(seq, ())
    if (chosen := next((one for one in offered if one.line == line), None)) is None:
        raise Conflict("The verdict no longer asks for this declaration. Reload the run's page.")
    scenario = Scenario.objects.select_for_update().get(pk=run.scenario_id)
    require_in_use(scenario)
    spec = without_headers(scenario.spec).model_dump(mode="json", exclude_none=True)
    facts = spec["tools"].setdefault(chosen.tool, {})
    value = chosen.model_dump(mode="json")["value"]
    if chosen.fact in ("fallbacks", "confirmed_by"):  # Others may have been added since the run.
        value = list(dict.fromkeys([*facts.get(chosen.fact, ()), *value]))
    facts[chosen.fact] = value
    change_scenario(scenario=scenario, spec=parse(ScenarioSpec, spec))
    # One click should not cut a scenario off from its file. The page gives the line for the file.
    Scenario.objects.filter(pk=scenario.pk).update(follows_file=scenario.follows_file)
    return chosen


def with_todays_facts(run: Run) -> dict[str, object]:
    """Return the columns that give the run its scenario's declarations. Empty if it has them.

    They go over those that the run started with, which may come from a file and nowhere else.
    """
    before = run.scenario_spec.tools
    later = run.later_facts or LaterFacts(original=before, changes={})
    tools = dict(later.original)
    for name, facts in run.scenario.spec.tools.items():
        today = facts.model_dump(exclude_none=True)
        tools[name] = tools.get(name, ToolFacts()).model_copy(update=today)
    if not (found := tuple(_differences(before, tools))):
        return {}
    revision = run.revision + 1
    changes = later.changes | {revision: (*later.changes.get(revision, ()), *found)}
    return {
        "scenario_spec": run.scenario_spec.model_copy(update={"tools": tools}),
        "later_facts": later.model_copy(update={"changes": changes}),
    }


def _differences(before: Tools, after: Tools) -> Iterator[str]:
    for name in {**before, **after}:
        old, new = (side.get(name, ToolFacts()).model_dump(mode="json") for side in (before, after))
        for fact, value in new.items():
            if value != old[fact]:
                shown = "no longer declared" if value is None else dump_json(value)
                yield f"tools.{name}.{fact}: {shown}"
