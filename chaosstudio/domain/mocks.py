"""Mock replies, which a scenario gives in a server's place."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Final, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from chaosstudio.data.base_models import Name, Prose, Spec, invalid
from chaosstudio.data.jsondata import Json, Location, as_text, canonical
from chaosstudio.data.wording import listed
from chaosstudio.domain.kinds import MOCK_FIELDS, MODEL_KINDS


def _check_schema(schema: dict[str, Json]) -> dict[str, Json]:
    if schema.get("type") != "object":
        raise ValueError("MCP needs a schema with `type: object`.")
    return schema


Schema = Annotated[dict[str, Json], AfterValidator(_check_schema)]
UNTIL_FAULT: Final = "until_fault"


def _check_replay(given: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(given)
    except ValidationError:
        raise ValueError(f"Give true or false, or {UNTIL_FAULT} for a model.") from None


Replay = Annotated[bool | Literal["until_fault"], WrapValidator(_check_replay)]
HttpMethod = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
MockMethod = Annotated[
    HttpMethod, BeforeValidator(lambda given: given.upper() if isinstance(given, str) else given)
]


class MockReply(Spec):
    """What a call gets. Several for the same call are given in order, and the last repeats."""

    tool: Name | None = None
    """For an MCP target."""
    path: Name | None = None
    """For an HTTP target. It may be a glob."""
    method: MockMethod | None = None
    """By default, GET."""
    arguments: dict[str, Json] = {}
    """Those that the call must have. The reply that names the most wins."""
    result: Json = None
    """JSON or text."""
    error: Prose | None = None
    """The tool's own error, in place of a result."""
    status: int | None = Field(None, ge=200, le=599)
    """By default 200, or 500 with an error."""
    description: Prose | None = None
    input_schema: Schema | None = None
    output_schema: Schema | None = None

    @model_validator(mode="after")
    def _check_one_outcome(self) -> Self:
        if self.error is not None and self.result is not None:
            raise invalid({("error",): "Give either a result or an error."})
        if self.error is not None and self.status and self.status < 400:
            raise invalid({("status",): "An error needs a status of 400 or more."})
        if self.path and (not self.path.startswith("/") or "?" in self.path):
            raise invalid({("path",): "Start it with '/', and put any query under arguments."})
        return self

    def answers(self, method: str, tool: str, arguments: Json) -> bool:
        given = arguments if isinstance(arguments, dict) else {}
        if self.path:
            is_at_the_path = tool == self.path or fnmatchcase(tool, self.path)
            is_named = is_at_the_path and method == (self.method or "GET")
        else:
            is_named = tool == self.tool
        return is_named and all(
            name in given and self._is_same(given[name], wanted)
            for name, wanted in self.arguments.items()
        )

    def _is_same(self, given: Json, wanted: Json) -> bool:
        """Whether an argument has the wanted value. In a query or a form, it is text."""
        return canonical(given) == canonical(wanted) or bool(self.path and given == as_text(wanted))


def replies_for(
    replies: Sequence[MockReply], method: str, tool: str, arguments: Json
) -> list[MockReply]:
    """The mock replies that fit a call best, in the order in which they are given."""
    fitting = [reply for reply in replies if reply.answers(method, tool, arguments)]
    best = max(fitting, key=lambda one: (one.path == tool, len(one.arguments)), default=None)
    return [r for r in fitting if best and (r.path, r.arguments) == (best.path, best.arguments)]


def check_mock_and_replay(
    kind: str, replies: Sequence[MockReply], *, replay: Replay, is_real: bool
) -> None:
    """Validate a target's `replies` and `replay`. `is_real` says that it has a server."""
    if replay == UNTIL_FAULT and kind not in MODEL_KINDS:
        message = f"Only a model is replayed until a fault, and this is {kind}. Give true or false."
        raise invalid({("replay",): message})
    if replay is True and kind in MODEL_KINDS:
        raise invalid({("replay",): f"A model must be live after a fault. Give {UNTIL_FAULT}."})
    if (replay is True or replies) and kind not in MOCK_FIELDS:
        fit = listed([*MOCK_FIELDS], "or")
        message = f"Only an {fit} target can be replayed or mocked, and this is {kind}."
        raise invalid({("replies" if replies else "replay",): message})
    if replay and not is_real:
        raise invalid({("replay",): "A replay needs a server for its base run. Give a url."})
    if replies and is_real and not replay:
        message = "A mock has no server. Remove its address, or set replay to fill gaps with these."
        raise invalid({("replies",): message})
    typed = {reply.tool for reply in replies if reply.output_schema}
    problems: dict[Location, str] = {
        ("replies", index, field): problem
        for index, reply in enumerate(replies)
        for field, problem in _problems(kind, reply, is_typed=reply.tool in typed).items()
    }
    if problems:
        raise invalid(problems)


def _problems(kind: str, reply: MockReply, *, is_typed: bool) -> dict[str, str]:
    [other] = set(MOCK_FIELDS) - {kind}
    if stray := [field for field in MOCK_FIELDS[other] if getattr(reply, field) is not None]:
        return dict.fromkeys(stray, f"This goes with an {other} target.")
    if getattr(reply, name := MOCK_FIELDS[kind][0]) is None:
        return {name: "This field is required."}
    if reply.tool and reply.error is None and reply.result is None:
        return {"result": "Give a result or an error."}
    if is_typed and reply.error is None and not isinstance(reply.result, dict):
        return {"result": "A tool with an output_schema must give an object."}
    return {}
