"""A case: one task of a scenario, with what a right result looks like."""

import re
from collections.abc import Sequence
from random import Random
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.base_models import (
    MAX_NAME_LENGTH,
    MAX_PROSE_LENGTH,
    Name,
    Prose,
    Spec,
    invalid,
)
from chaosstudio.data.jsondata import dump_json
from chaosstudio.data.wording import shortened

MAX_CASES, MAX_TURNS, MAX_VARIABLES = 5000, 50, 100
VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"


def _as_text(value: object) -> object:
    return dump_json(value) if isinstance(value, int | float) else value


class Expectations(Spec):
    """What a right result looks like."""

    answer_contains: tuple[Name, ...] = ()
    tools_called: tuple[Name, ...] = ()
    base_run_tools: bool = False
    """The base run's writes take effect again. If it made none, its reads get a clean reply."""

    def __bool__(self) -> bool:
        return bool(self.answer_contains or self.tools_called or self.base_run_tools)

    def plus(self, more: "Expectations") -> "Expectations":
        return Expectations.model_construct(
            answer_contains=tuple(dict.fromkeys(self.answer_contains + more.answer_contains)),
            tools_called=tuple(dict.fromkeys(self.tools_called + more.tools_called)),
            base_run_tools=self.base_run_tools or more.base_run_tools,
        )

    def redacted(self, redactor: Redactor) -> Self:
        texts = tuple(redactor.text(text)[:MAX_NAME_LENGTH] for text in self.answer_contains)
        return self.model_copy(update={"answer_contains": texts})

    @field_validator("answer_contains", mode="before")
    @classmethod
    def _numbers_are_text(cls, items: object) -> object:
        return list(map(_as_text, items)) if isinstance(items, list) else items


def _check_variable_name(name: str) -> str:
    if not re.fullmatch(VARIABLE_NAME, name):
        raise ValueError(f"'{shortened(name)}' cannot name a variable. Use letters, digits and _.")
    if name.upper().startswith("CHAOS_"):
        raise ValueError(f"Names that start with CHAOS_ are the runner's. Rename '{name}'.")
    return name


_NUMBERS_ARE_TEXT = BeforeValidator(_as_text, json_schema_input_type=str | float | bool)


class Case(Spec):
    """One task of a scenario. It has a base run of its own."""

    id: Annotated[Name, _NUMBERS_ARE_TEXT]
    task: Prose = ""
    """Left out, the scenario's."""
    turns: tuple[Prose, ...] = Field((), max_length=MAX_TURNS)
    """In place of a task: the user's messages in a conversation."""
    expect: Expectations = Expectations()
    """Besides the scenario's."""
    vars: dict[
        Annotated[str, AfterValidator(_check_variable_name)], Annotated[Prose, _NUMBERS_ARE_TEXT]
    ] = Field({}, max_length=MAX_VARIABLES)
    """Variables for the agent."""

    @property
    def all_asked(self) -> str:
        """The task, or all the turns."""
        return self.task or "\n\n".join(self.turns)[:MAX_PROSE_LENGTH]

    def redacted(self, redactor: Redactor) -> Self:
        def masked(text: str) -> str:
            return redactor.text(text)[:MAX_PROSE_LENGTH]

        return self.model_copy(
            update={
                "task": masked(self.task),
                "turns": tuple(map(masked, self.turns)),
                "expect": self.expect.redacted(redactor),
                "vars": {name: masked(value) for name, value in self.vars.items()},
            }
        )

    @field_validator("id")
    @classmethod
    def _check_id_is_one_line(cls, text: str) -> str:
        if len(text.splitlines()) > 1:
            raise ValueError("An id is one line.")
        return text

    @model_validator(mode="after")
    def _check_task_or_turns(self) -> Self:
        if self.task and self.turns:
            raise invalid({("turns",): "Give either a task or turns."})
        if blank := [index for index, turn in enumerate(self.turns) if not turn.strip()]:
            raise invalid({("turns", blank[0]): "This must not be empty."})
        return self


def _check_ids_differ(cases: tuple[Case, ...]) -> tuple[Case, ...]:
    seen = set()
    for index, case in enumerate(cases):
        if case.id in seen:
            raise invalid({(index, "id"): f"Two cases have the id '{case.id}'."})
        seen.add(case.id)
    return cases


Cases = Annotated[
    tuple[Case, ...], Field(max_length=MAX_CASES, fail_fast=True), AfterValidator(_check_ids_differ)
]


def first_without_a_task(cases: Sequence[Case]) -> Case | None:
    """Return a case that lacks a task of its own. All may do without, if they have variables."""
    others_have_one = any(case.all_asked for case in cases)
    lacking = (case for case in cases if not case.all_asked)
    return next((case for case in lacking if others_have_one or not case.vars), None)


def sample_of(ids: Sequence[str], size: int, seed: int) -> list[str]:
    """Draw some ids, and keep their order.

    Each id has a draw of its own, so adding a case displaces at most one of those drawn before.
    """
    drawn = set(sorted(ids, key=lambda name: Random(f"{seed} {name}").random())[:size])
    return [name for name in ids if name in drawn]
