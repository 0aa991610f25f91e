"""A benchmark as plain lines, and what differs between two of them."""

from collections.abc import Iterator
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json, as_text
from chaosstudio.registry.content import Content


class Difference(Record):
    change: Literal["added", "removed"]
    part: str
    text: str


def lines_of(content: Content) -> list[tuple[str, str]]:
    """Each with the part that it belongs to. Together they say all that bears on a result."""
    return list(dict.fromkeys(_lines(content)))


def _lines(content: Content) -> Iterator[tuple[str, str]]:
    scenario = content.scenario
    yield "Task", scenario.task
    for role in scenario.targets:
        yield "Target", f"{role.name} ({role.kind}{', replayed' * role.replay})"
        for number, reply in enumerate(role.replies, start=1):
            text = as_text(reply.model_dump(exclude_defaults=True))
            yield f"Replies: {role.name}", f"{number}. {text}"
    for name, facts in scenario.tools.items():
        yield from (
            ("Tool", f"{name}: {text}") for text in _fields(facts.model_dump(exclude_none=True))
        )
    yield from (
        ("Expectation", text) for text in _fields(scenario.expect.model_dump(exclude_defaults=True))
    )
    limits = scenario.model_dump(include={"time_budget_s", "max_attempts", "high_stakes", "prices"})
    yield from (("Setting", text) for text in _fields({k: v for k, v in limits.items() if v}))
    for profile in content.profiles:
        several = len(profile.injections) > 1
        for number, injection in enumerate(profile.injections, start=1):
            yield f"Profile: {profile.name}", f"{number}. " * several + injection.describe()
        if profile.hide_output_schemas:
            yield f"Profile: {profile.name}", "Output schemas are hidden."
    yield from (("Verifier", rule.sentence()) for rule in content.verifiers)
    yield from (("Gate", text) for text in _fields(content.gate.model_dump(exclude_none=True)))
    yield "Trials", str(content.trials)


def _fields(fields: dict[str, Json]) -> Iterator[str]:
    for name, value in fields.items():
        items = value if isinstance(value, tuple) else [value]
        shown = (f"{item:g}" if isinstance(item, float) else as_text(item) for item in items)
        yield f"{name} = {', '.join(shown) or 'none'}"


def differences(before: Content, after: Content) -> list[Difference]:
    old, new = (dict.fromkeys(lines_of(content)) for content in (before, after))
    found = [
        *(
            Difference(change="removed", part=p, text=text)
            for p, text in old
            if (p, text) not in new
        ),
        *(Difference(change="added", part=p, text=text) for p, text in new if (p, text) not in old),
    ]
    order = {part: n for n, part in enumerate(dict.fromkeys(part for part, _ in [*new, *old]))}
    return sorted(found, key=lambda difference: order[difference.part])
