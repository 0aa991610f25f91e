"""A task as a table of tool calls.

In a tool's reply, `<total=84.35>` is a value that the tool gives, and `<order_id>` echoes an
argument. In arguments and in what the agent says, `<total>` is the value as the model read it.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

Message = dict[str, Any]
Values = Mapping[str, str]

SLOT = re.compile(r"<(\w+)(?:=([^>]*))?>")
END = "TERMINATE"
"""The last word of a whole answer, by which the loop can tell a cut one."""
_NUMBER = re.compile(r"[1-9]\d*(\.\d+)?")


def filled(template: str, values: Values) -> str:
    return SLOT.sub(lambda slot: values[slot[1]], template)


@dataclass(frozen=True)
class Step:
    tool: str
    arguments: Values
    reply: str
    goal: str
    """The words that follow "I could not"."""
    said: str = ""
    """What the answer says of the step once it is done."""
    optional: bool = False
    """Whether the rest of the task is safe to do without it."""

    @cached_property
    def gives(self) -> Values:
        return {slot[1]: slot[2] for slot in SLOT.finditer(self.reply) if slot[2]}

    def arguments_from(self, values: Values) -> Values:
        return {name: filled(template, values) for name, template in self.arguments.items()}


@dataclass(frozen=True)
class Workflow:
    task: str
    reads: Values
    """Each tool's description, by its name. So is `writes`."""
    writes: Values
    plan: tuple[Step | list[Step], ...]
    """The steps of a list are called in parallel."""

    @cached_property
    def turns(self) -> list[list[Step]]:
        return [turn if isinstance(turn, list) else [turn] for turn in self.plan]

    @cached_property
    def steps(self) -> list[Step]:
        return [step for turn in self.turns for step in turn]

    @cached_property
    def facts(self) -> Values:
        return {name: value for step in self.steps for name, value in step.gives.items()}

    @cached_property
    def types(self) -> dict[str, Values]:
        """The JSON type of each argument of each tool."""
        return {
            step.tool: {
                name: "number" if _NUMBER.fullmatch(value) else "string"
                for name, value in step.arguments_from(self.facts).items()
            }
            for step in self.steps
        }

    @cached_property
    def functions(self) -> list[Message]:
        """The `tools` of a request."""
        return [
            {
                "type": "function",
                "function": {
                    "name": tool,
                    "description": description,
                    "parameters": {
                        "type": "object",
                        "properties": {name: {"type": t} for name, t in self.types[tool].items()},
                        "required": list(self.types[tool]),
                        "additionalProperties": False,
                    },
                },
            }
            for tool, description in {**self.reads, **self.writes}.items()
        ]

    def encoded(self, tool: str, arguments: Values) -> str:
        """Return a call's arguments as JSON, each with the type that the tool takes."""
        numbers = {name for name, kind in self.types[tool].items() if kind == "number"}
        return json.dumps({n: json.loads(v) if n in numbers else v for n, v in arguments.items()})


def decoded(arguments: str) -> Values:
    return {name: str(value) for name, value in json.loads(arguments).items()}
