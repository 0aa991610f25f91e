"""A benchmark as plain lines, and what differs between two of them."""

from collections.abc import Iterator
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json, as_text
from chaosstudio.registry.content import Content, Setting


class Difference(Record):
    change: Literal["added", "removed"]
    part: str
    text: str


def lines_of(content: Content) -> list[tuple[str, str]]:
    """Everything in a benchmark that bears on a result, as pairs of a heading and a line."""
    return list(dict.fromkeys(_lines(content)))


def _lines(content: Content) -> Iterator[tuple[str, str]]:
    scenario = content.scenario
    yield from _tasks(scenario)
    for role in scenario.targets:
        yield "Target", f"{role.name} ({role.kind}{', replayed' if role.replay else ''})"
        for number, reply in enumerate(role.replies, start=1):
            text = as_text(reply.model_dump(exclude_defaults=True))
            yield f"Replies: {role.name}", f"{number}. {text}"
    for name, facts in scenario.tools.items():
        for text in _fields(facts.model_dump(exclude_none=True)):
            yield "Tool", f"{name}: {text}"
    for text in _fields(scenario.expect.model_dump(exclude_defaults=True)):
        yield "Expectation", text
    limits = scenario.model_dump(include={"time_budget_s", "max_attempts", "high_stakes", "prices"})
    yield from (("Setting", text) for text in _fields({k: v for k, v in limits.items() if v}))
    for profile in content.profiles:
        for number, injection in enumerate(profile.injections, start=1):
            prefix = f"{number}. " if len(profile.injections) > 1 else ""
            yield f"Profile: {profile.name}", prefix + injection.describe()
        if profile.hide_output_schemas:
            yield f"Profile: {profile.name}", "Output schemas are hidden."
    yield from (("Verifier", rule.sentence()) for rule in content.verifiers)
    yield from (("Gate", text) for text in _fields(content.gate.model_dump(exclude_none=True)))
    yield "Trials", str(content.trials)


def _tasks(scenario: Setting) -> Iterator[tuple[str, str]]:
    if scenario.task or not scenario.cases:
        yield "Task", scenario.task
    for case in scenario.cases:
        own = case.model_dump(exclude={"id"}, exclude_defaults=True)
        task = {} if case.turns else {"task": case.task or scenario.task}
        yield "Case", f"{case.id}: {as_text(task | own)}"


def _fields(fields: dict[str, Json]) -> Iterator[str]:
    for name, value in fields.items():
        items = value if isinstance(value, tuple) else [value]
        shown = (f"{item:g}" if isinstance(item, float) else as_text(item) for item in items)
        yield f"{name} = {', '.join(shown) or 'none'}"


def differences(before: Content, after: Content) -> list[Difference]:
    old, new = (dict.fromkeys(lines_of(content)) for content in (before, after))
    found = [Difference(change="removed", part=p, text=t) for p, t in old if (p, t) not in new]
    found += [Difference(change="added", part=p, text=t) for p, t in new if (p, t) not in old]
    order = {part: n for n, part in enumerate(dict.fromkeys(part for part, _ in [*new, *old]))}
    return sorted(found, key=lambda difference: order[difference.part])
