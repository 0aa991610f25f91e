"""Reading YAML as people write it, remembering the line of everything in it, and writing it.

Unquoted values have YAML 1.2's core types, except that a leading zero makes a number text.
"""

import re
from collections.abc import Callable
from typing import Any

import yaml

from chaosstudio.data.base_models import Invalid, M, parse
from chaosstudio.data.jsondata import Json

MAX_FILE_BYTES, MAX_VALUES, MAX_DEPTH = 1 << 20, 100_000, 100
MAX_CHARACTERS = 2 * MAX_FILE_BYTES
"""The limit on all keys and values together, once aliases are expanded."""
MAX_PATH_LENGTH = 300
_HOLD_ANY_JSON = ("arguments", "value", "result", "input_schema", "output_schema")
"""The keys under which scalars get a type. Elsewhere they stay text, for the field to read."""
_TAG = "tag:yaml.org,2002:"
_WHOLE = "(?:0|[1-9][0-9]*)"
_CORE_TYPES: dict[str, tuple[re.Pattern[str], Callable[[str], Json]]] = {
    _TAG + "bool": (re.compile(r"(?:true|True|TRUE|false|False|FALSE)\Z"), lambda t: t[0] in "tT"),
    _TAG + "int": (
        re.compile(rf"(?:[-+]?{_WHOLE}|0o[0-7]+|0x[0-9a-fA-F]+)\Z"),
        lambda t: int(t, 0),
    ),
    _TAG + "float": (
        re.compile(rf"[-+]?(?:\.[0-9]+|{_WHOLE}(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?\Z"),
        float,
    ),
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in known if tag in (_TAG + "null", _TAG + "merge")]
        for first, known in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class _Dumper(yaml.SafeDumper):
    """Quotes any text that either version of YAML would take for something else."""

    def choose_scalar_style(self) -> str:
        # Outside double quotes, this line break is read back as a space.
        has_next_line = "\x85" in getattr(self.event, "value", "")
        return '"' if has_next_line else str(super().choose_scalar_style())


for _tag, (_pattern, _) in _CORE_TYPES.items():
    _Loader.add_implicit_resolver(_tag, _pattern, None)
    _Dumper.add_implicit_resolver(_tag, _pattern, None)


def to_yaml(data: Json, **style: Any) -> str:
    """Text from which `YamlText` reads the same data. `style` are options of `yaml.dump`."""
    text: str = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, **style)
    return text


class ConfigError(Exception):
    """The problems in a YAML text, each with its line number."""

    def __init__(self, *problems: tuple[int | None, str]) -> None:
        self.problems = sorted(problems, key=lambda problem: problem[0] or 0)
        super().__init__(" ".join(f"Line {n}: {text}" if n else text for n, text in self.problems))


class YamlText:
    def __init__(self, source: bytes | str) -> None:
        if len(source) > MAX_FILE_BYTES:
            raise ConfigError((None, f"The text is over the limit of {MAX_FILE_BYTES:,} bytes."))
        self._lines: dict[str, int] = {}
        self._values_left, self._characters_left = MAX_VALUES, MAX_CHARACTERS
        try:
            root = yaml.compose(source, _Loader)
            self.data = self._read(root, "", 0, typed=False) if root else None
        except yaml.MarkedYAMLError as error:
            raise ConfigError(_syntax_problem(error)) from None
        except yaml.YAMLError as error:
            cause = str(error).splitlines()[0]
            raise ConfigError(
                (None, f"This is not UTF-8 text ({cause}). Save it as UTF-8.")
            ) from None
        except RecursionError:
            raise ConfigError((None, f"This is nested more than {MAX_DEPTH} deep.")) from None

    def as_a(self, model: type[M]) -> M:
        try:
            return parse(model, self.data)
        except Invalid as invalid:
            raise self.locate(invalid) from None

    def locate(self, invalid: Invalid) -> ConfigError:
        texts = {path: f"{path}: {text}" if path else text for path, text in invalid.fields.items()}
        return ConfigError(*((self._line_of(path), text) for path, text in texts.items()))

    def move_lines(self, old: str, new: str) -> None:
        """Have errors at the path `new` point to the lines that `old` has for the same keys."""
        moved = ((path, line) for path, line in self._lines.items() if path.startswith(f"{old}."))
        self._lines |= {new + path.removeprefix(old): line for path, line in moved}

    def _line_of(self, path: str) -> int:
        while path and path not in self._lines:
            path = path[: max(path.rfind("."), path.rfind("["), 0)]
        return self._lines.get(path, 1)

    def _read(self, node: yaml.Node, path: str, depth: int, *, typed: bool) -> Json:
        line = self._lines.setdefault(path, node.start_mark.line + 1)
        self._count(node, line, depth)
        if isinstance(node, yaml.SequenceNode):
            return [
                self._read(item, f"{path}[{index}]"[:MAX_PATH_LENGTH], depth + 1, typed=typed)
                for index, item in enumerate(node.value)
            ]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth, typed=typed)
        if typed and node.tag in _CORE_TYPES:
            return _typed(node)
        return None if node.tag == _TAG + "null" else node.value

    def _count(self, node: yaml.Node, line: int, depth: int) -> None:
        """Enforce the size limits. An alias counts each time that it is used."""
        self._values_left -= 1
        if isinstance(node, yaml.MappingNode):
            self._characters_left -= sum(len(key.value) for key, _ in node.value)
        elif isinstance(node, yaml.ScalarNode):
            self._characters_left -= len(node.value)
        if self._values_left < 0 or self._characters_left < 0 or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values, {MAX_CHARACTERS:,} characters or {MAX_DEPTH} levels"
            raise ConfigError((line, f"With its aliases filled in, this has over {limits}."))

    def _mapping(self, node: yaml.MappingNode, path: str, depth: int, *, typed: bool) -> Json:
        own: dict[str, Json] = {}
        merged: dict[str, Json] = {}
        for key, value in sorted(node.value, key=lambda pair: pair[0].tag == _TAG + "merge"):
            line = key.start_mark.line + 1
            if key.tag == _TAG + "merge":
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    more = self._read(other, path, depth + 1, typed=typed)
                    if not isinstance(more, dict):
                        raise ConfigError((line, "'<<' takes a mapping, or a list of them."))
                    merged = more | merged
                continue
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError((line, "Put text that has '{' or '[' in it in quotes."))
            if key.value in own:
                raise ConfigError((line, f"'{key.value}' is given twice. Remove one."))
            inner = f"{path}.{key.value}".removeprefix(".")[:MAX_PATH_LENGTH]
            self._lines.setdefault(inner, line)
            holds_json = typed or key.value in _HOLD_ANY_JSON
            own[key.value] = self._read(value, inner, depth + 1, typed=holds_json)
        # A key with nothing after it, as when its lines are commented out, takes its default.
        return {key: item for key, item in (merged | own).items() if typed or item is not None}


def _typed(node: yaml.Node) -> Json:
    pattern, convert = _CORE_TYPES[node.tag]
    try:
        return convert(node.value) if pattern.match(node.value) else node.value
    except ValueError:  # Python reads no more than 4,300 digits.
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
