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
from chaosstudio.domain.renaming import (
    names_in,
    renamed_pattern,
    target_in,
    with_references_renamed,
)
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
    names = names_in(scenario.spec, run.scenario_spec)
    if (target := target_in(chosen.tool, run.catalog)) in run.scenario_spec.kinds.keys() - names:
        raise Conflict(f"The scenario no longer has this run's target '{target}'.")
    facts = spec["tools"].setdefault(renamed_pattern(chosen.tool, names, run.catalog), {})
    value = chosen.model_dump(mode="json")["value"]
    if chosen.fact in ("fallbacks", "confirmed_by"):  # Others may have been added since the run.
        tools = [renamed_pattern(tool, names, run.catalog) for tool in value]
        value = list(dict.fromkeys([*facts.get(chosen.fact, ()), *tools]))
    facts[chosen.fact] = value
    change_scenario(scenario=scenario, spec=parse(ScenarioSpec, spec))
    # One click should not cut a scenario off from its file. The page gives the line for the file.
    Scenario.objects.filter(pk=scenario.pk).update(follows_file=scenario.follows_file)
    _stop_passing_over(run, chosen)
    return chosen


def note_passed_over(*, run: Run, stored: ScenarioSpec) -> None:
    """Keep a rescore from taking what the stored scenario declares now, if the run's file does not.

    Those facts are older than the run, and its file may have corrected them.
    """
    own = run.scenario_spec.tools
    if stored.tools and (tools := _tools_for(run, stored)) != own:
        run.later_facts = LaterFacts(original=own, changes={}, passed_over=tools)
        run.save(update_fields=["later_facts"])


def _stop_passing_over(run: Run, chosen: Declaration) -> None:
    row = Run.objects.select_for_update().filter(pk=run.pk)
    later = row.values_list("later_facts", flat=True).get()
    if later and (facts := later.passed_over.get(chosen.tool)):
        rest = later.passed_over | {chosen.tool: facts.model_copy(update={chosen.fact: None})}
        row.update(later_facts=later.model_copy(update={"passed_over": rest}))


def _tools_for(run: Run, spec: ScenarioSpec) -> dict[str, ToolFacts]:
    """Return the spec's facts about tools, under the names that the run has for their targets."""
    names = names_in(run.scenario_spec, spec)
    unknown = spec.kinds.keys() - names
    known = {
        key: one for key, one in spec.tools.items() if target_in(key, run.catalog) not in unknown
    }
    # This is done for every run, so it must not go through all the cases.
    facts_alone = spec.model_copy(update={"tools": known, "cases": ()})
    return with_references_renamed(facts_alone, names, run.catalog).tools


def with_todays_facts(run: Run) -> dict[str, object]:
    """Return the columns that give the run its scenario's declarations. Empty if it has them.

    They go over those that the run started with, which may come from a file and nowhere else.
    """
    before = run.scenario_spec.tools
    later = run.later_facts or LaterFacts(original=before, changes={})
    tools = dict(later.original)
    for name, facts in _tools_for(run, run.scenario.spec).items():
        old = vars(later.passed_over.get(name, ToolFacts()))
        if new := {fact: now for fact, now in vars(facts).items() if now not in (None, old[fact])}:
            tools[name] = tools.get(name, ToolFacts()).model_copy(update=new)
    if not (found := tuple(_differences(before, tools))):
        return {}
    revision = run.revision + 1
    if revision not in later.changes:
        later = later.model_copy(update={"before_change": before})
    changes = later.changes | {revision: (*later.changes.get(revision, ()), *found)}
    return {
        "scenario_spec": run.scenario_spec.model_copy(update={"tools": tools}),
        "later_facts": later.model_copy(update={"changes": changes}),
    }


def with_judged_facts(run: Run) -> dict[str, object]:
    """Return the columns that take back the declarations which no judgement has used yet."""
    later = run.later_facts
    if later is None or run.revision + 1 not in later.changes:
        return {}
    changes = {number: lines for number, lines in later.changes.items() if number <= run.revision}
    return {
        "scenario_spec": run.scenario_spec.model_copy(update={"tools": later.before_change}),
        "later_facts": later.model_copy(update={"changes": changes}),
    }


def _differences(before: Tools, after: Tools) -> Iterator[str]:
    for name in {**before, **after}:
        old, new = (side.get(name, ToolFacts()).model_dump(mode="json") for side in (before, after))
        for fact, value in new.items():
            if value != old[fact]:
                shown = "no longer declared" if value is None else dump_json(value)
                yield f"tools.{name}.{fact}: {shown}"
