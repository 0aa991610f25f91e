"""Reading YAML as people write it, and remembering the line of everything in it."""

from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from chaosstudio.core.jsondata import Json
from chaosstudio.core.problems import Invalid, parse
from chaosstudio.core.values import M

MOST_BYTES, MOST_VALUES, MOST_DEPTH = 1 << 20, 100_000, 100
_HOLD_ANY_JSON = ("arguments", "value", "result", "input_schema", "output_schema")
"""Elsewhere a scalar stays text until its field reads it, so `no` and `007` mean what they say."""
_TAG = "tag:yaml.org,2002:"
_JSON_TAGS = tuple(_TAG + name for name in ("int", "float", "bool"))


class Mistakes(Exception):
    """What is wrong with a text, by line."""

    def __init__(self, *problems: tuple[int | None, str]) -> None:
        self.problems = sorted(problems, key=lambda problem: problem[0] or 0)
        super().__init__(" ".join(f"Line {n}: {text}" if n else text for n, text in self.problems))


class YamlText:
    def __init__(self, source: bytes | str) -> None:
        if len(source) > MOST_BYTES:
            raise Mistakes((None, f"The text is over the limit of {MOST_BYTES:,} bytes."))
        self._lines: dict[str, int] = {}
        self._values_left = MOST_VALUES
        try:
            root = yaml.compose(source, yaml.SafeLoader)
            self.data = self._read(root, "", 0, typed=False) if root else None
        except yaml.MarkedYAMLError as error:
            raise Mistakes(_syntax_problem(error)) from None
        except yaml.YAMLError as error:
            cause = str(error).splitlines()[0]
            raise Mistakes((None, f"This is not UTF-8 text ({cause}). Save it as UTF-8.")) from None
        except RecursionError:
            raise Mistakes((None, f"This is nested more than {MOST_DEPTH} deep.")) from None

    def as_a(self, model: type[M]) -> M:
        try:
            return parse(model, self.data)
        except Invalid as invalid:
            raise self.locate(invalid) from None

    def locate(self, invalid: Invalid) -> Mistakes:
        return Mistakes(
            *(
                (self._line_of(path), f"{path}: {text}" if path else text)
                for path, text in invalid.fields.items()
            )
        )

    def _line_of(self, path: str) -> int:
        while path and path not in self._lines:
            path = path[: max(path.rfind("."), path.rfind("["), 0)]
        return self._lines.get(path, 1)

    def _read(self, node: yaml.Node, path: str, depth: int, *, typed: bool) -> Json:
        line = self._lines.setdefault(path, node.start_mark.line + 1)
        self._values_left -= 1
        if self._values_left < 0 or depth > MOST_DEPTH:
            limits = f"{MOST_VALUES:,} values, or {MOST_DEPTH} levels"
            raise Mistakes((line, f"With its aliases filled in, this has over {limits}."))
        if isinstance(node, yaml.SequenceNode):
            return [
                self._read(item, f"{path}[{index}]", depth + 1, typed=typed)
                for index, item in enumerate(node.value)
            ]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth, typed=typed)
        if typed and node.tag in _JSON_TAGS:
            return _typed(node)
        return None if node.tag == _TAG + "null" else node.value

    def _mapping(self, node: yaml.MappingNode, path: str, depth: int, *, typed: bool) -> Json:
        own: dict[str, Json] = {}
        merged: dict[str, Json] = {}
        for key, value in sorted(node.value, key=lambda pair: pair[0].tag == _TAG + "merge"):
            line = key.start_mark.line + 1
            if key.tag == _TAG + "merge":
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(
                        more := self._read(other, path, depth + 1, typed=typed), dict
                    ):
                        raise Mistakes((line, "'<<' takes a mapping, or a list of them."))
                    merged = more | merged
                continue
            if not isinstance(key, yaml.ScalarNode):
                raise Mistakes((line, "Put text that has '{' or '[' in it in quotes."))
            if key.value in own:
                raise Mistakes((line, f"'{key.value}' is given twice. Remove one."))
            inner = f"{path}.{key.value}".removeprefix(".")
            self._lines.setdefault(inner, line)
            holds_json = typed or key.value in _HOLD_ANY_JSON
            own[key.value] = self._read(value, inner, depth + 1, typed=holds_json)
        # A key with nothing after it, as when its lines are commented out, takes its default.
        return {key: item for key, item in (merged | own).items() if typed or item is not None}


def _typed(node: yaml.Node) -> Any:
    try:
        return SafeConstructor().construct_object(node)
    except (ValueError, KeyError):
        return node.value


def _syntax_problem(error: yaml.MarkedYAMLError) -> tuple[int | None, str]:
    problem, mark = error.problem or "", error.problem_mark
    text = f"This is not valid YAML: {' '.join(filter(None, (error.context, problem)))}."
    if "'\\t'" in problem:
        text = "Indent with spaces, not tabs."
    elif "alias" in (error.context or "") or "'{'" in problem or "not allowed here" in problem:
        text += ' Put text that holds `*`, `${…}` or `: ` in quotes, as in "*".'
    if error.context_mark and mark and error.context_mark.line != mark.line:
        text += f" That began on line {error.context_mark.line + 1}."
    return mark.line + 1 if mark else None, text
