"""Inputs that several choices share, such as `times` under every trigger.

Each choice has its own copy of the input. A value that is not the default goes into all of them,
so that it outlasts a change of choice. `studio.js` does the same with what is typed afterwards.
"""

from pydantic import BaseModel

from apps.base.forms import Control, Row, control_for, inputs_of


def changed_inputs(model: type[BaseModel] | None, typed: Row) -> Row:
    """Return the values of the model's inputs that are neither blank nor its defaults."""
    return {
        name: typed[name]
        for name, schema in (inputs_of(model) if model else {}).items()
        if typed.get(name, "") not in ("", control_for(name, schema, "", {}).value)
    }


def carry_over(value: str, control: Control) -> None:
    """Put the value in another choice's input, unless that is a list which does not offer it."""
    if not control.options or value in dict(control.options):
        control.value = value
