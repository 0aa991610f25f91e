"""The cases of an experiment file, from its own list or from the file that it names."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from chaosstudio.credentials.redaction import can_be_masked
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Location, with_texts
from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.case_files import MAX_BYTES, read_cases
from chaosstudio.domain.cases import Case, first_without_a_task
from chaosstudio.engine.file.other_files import path_of_setting
from chaosstudio.engine.file.schema import FileScenario
from chaosstudio.engine.file.secrets import secrets_in_setting
from chaosstudio.engine.file.variables import escaped

Fill = Callable[[str, Mapping[str, str]], str]
"""Fills in the variables of a text. Those that it is given win over the environment's."""


class WrittenCases:
    """The cases before their variables are filled in. Raises Invalid.

    A file of cases is data, so `${NAME}` in it stays as it is.
    """

    def __init__(self, scenario: FileScenario, folder: Path, environ: Mapping[str, str]) -> None:
        self._task, self._is_data = scenario.task, isinstance(scenario.cases, str)
        self.cases: Sequence[Case]
        if isinstance(name := scenario.cases, str):
            self.cases = _read(path_of_setting(name, folder, environ), name, not scenario.task)
        else:
            self.cases = name
            if not scenario.task and (lacking := first_without_a_task(name)):
                raise Invalid({f"scenario.cases[{name.index(lacking)}]": "Give a task or turns."})

    @property
    def shared_variables(self) -> list[str]:
        """The names of the variables that every case gives."""
        names = self.cases[0].vars if self.cases else ()
        return [name for name in names if all(name in case.vars for case in self.cases)]

    def filled(self, fill: Fill, *, stored: bool = False) -> tuple[Case, ...]:
        """In those that are `stored`, a secret that is too short to be masked reads `${NAME}`."""
        return tuple(self._filled(*numbered, fill, stored) for numbered in enumerate(self.cases))

    def _filled(self, index: int, case: Case, fill: Fill, stored: bool) -> Case:
        kept = _without_short_secrets if stored else dict
        if self._is_data and case.all_asked:
            return case.model_copy(update={"vars": kept(case.vars)})
        written = case.model_dump(mode="json")
        data = escaped(written) if self._is_data else written
        variables = kept({name: fill(value, {}) for name, value in data["vars"].items()})
        data["task"] = data["task"] if case.all_asked else self._task

        def filled(_: Location, text: str) -> str:
            return fill(text, variables)

        fields = with_texts(data, filled) | {"vars": variables}
        return parse(Case, fields, f"scenario.cases[{index}].")


def _without_short_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    def is_short_secret(name: str, value: str) -> bool:
        return bool(value) and not can_be_masked(value) and value in secrets_in_setting(name, value)

    return {k: f"${{{k}}}" if is_short_secret(k, v) else v for k, v in variables.items()}


def _read(path: Path, name: str, needs_task: bool) -> tuple[Case, ...]:
    try:
        with path.open("rb") as file:
            return read_cases(file.read(MAX_BYTES + 1), name, needs_task=needs_task)
    except OSError as error:
        problem = f"Cannot read {name}: {error.strerror}."
    except ConfigError as error:
        [(line, text)] = error.problems
        problem = f"{name}, line {line}: {text}" if line else f"{name}: {text}"
    raise Invalid({"scenario.cases": problem})
