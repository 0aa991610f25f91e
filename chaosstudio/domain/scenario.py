"""A scenario: the task, its targets, facts about its tools, and what a right result looks like."""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.search import secrets_in
from chaosstudio.credentials.urls import masked_url, secrets_in_url
from chaosstudio.data.base_models import (
    MAX_PROSE_LENGTH,
    Invalid,
    Name,
    Prose,
    Spec,
    invalid,
)
from chaosstudio.data.wording import did_you_mean, listed, shortened, word_set
from chaosstudio.domain.cases import Case, Cases, Expectations
from chaosstudio.domain.kinds import DEFAULT_KIND, FUNCTION_KIND, MODEL_KINDS, TargetKind
from chaosstudio.domain.mocks import UNTIL_FAULT, MockReply, Replay, check_mock_and_replay

_TARGET_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_FRAMING_HEADERS = {"connection", "content-length", "host", "transfer-encoding", "upgrade"}
_USUAL_LABELS = word_set("api mcp sse www")
RUNNER_ONLY = (
    "Only `chaosstudio run` can reach this target, from the experiment file that names it."
)


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("Give a full URL that starts with http:// or https://.")
    if parts.username is not None:
        raise ValueError("Give these credentials as a header, such as Authorization.")
    if re.search(r"[\x00-\x20\x7f\\#]", url):
        raise ValueError("Percent-encode spaces, backslashes and '#' in the URL.")
    if parts.port == 0:
        raise ValueError("Port 0 cannot be reached.")
    return url


Url = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=2000), AfterValidator(_check_url)
]


def origin_of(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or (80 if parts.scheme == "http" else 443)


def name_for_host(url: str, default: str) -> str:
    """Return a name for the target at a URL, such as `shop` for `https://api.shop.test`."""
    try:
        labels = (urlsplit(url).hostname or "").split(".")[:-1]
    except ValueError:
        labels = []
    telling = (label for label in labels if label not in _USUAL_LABELS)
    name = re.sub(r"[^a-z0-9]+", "_", next(telling, "")).strip("_")[:50]
    return name if _TARGET_NAME.fullmatch(name) else default


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"{shortened(name)!a} is not a valid header name.")
        if name.lower() in _FRAMING_HEADERS:
            raise ValueError(f"The studio sets {name} itself. Leave it out.")
        if not _HEADER_VALUE.fullmatch(value.strip()):
            raise ValueError(f"The value of {name} must be one line of printable ASCII.")
    return {name: value.strip() for name, value in headers.items()}


Headers = Annotated[dict[str, str], AfterValidator(_check_headers)]


def check_function_fields(target: Spec, kind: TargetKind, address_fields: Iterable[str]) -> bool:
    """Whether it is a target of function tools. Only that has a model, and it has no address."""
    given = {name for name, value in vars(target).items() if value}
    if kind != FUNCTION_KIND:
        if "model" in given:
            raise invalid({("model",): f"This goes with the kind '{FUNCTION_KIND}'."})
        return False
    if stray := [name for name in (*address_fields, "replay", "replies") if name in given]:
        problem = "Function tools run inside the agent, so they take only a name and a model."
        raise invalid({(name,): problem for name in stray})
    return True


class Target(Spec):
    """One upstream of a scenario."""

    read_only = frozenset({"header_names"})

    name: str
    kind: TargetKind = DEFAULT_KIND
    url: Url | None = None
    runner_only: Prose = ""
    """In place of a URL, for a target that only `chaosstudio run` can reach: its command, say."""
    headers: Headers | None = Field(None, repr=False)
    """Added by the proxy, and never shown again. Left out, the stored ones stay."""
    replay: Replay = False
    """Live in a base run, whose record answers a chaos run. For a model, give `until_fault`."""
    replies: tuple[MockReply, ...] = ()
    """With no URL, these are all that it answers. With `replay`, they fill the record's gaps."""
    model: str | None = None
    """For the kind `functions`: the model target in whose conversations these tools are called."""

    @property
    def is_mock(self) -> bool:
        return not self.address and self.kind != FUNCTION_KIND

    @property
    def is_replayed(self) -> bool:
        """Whether no call of a chaos run reaches it."""
        return self.replay is True

    @property
    def replays_turns(self) -> bool:
        return self.replay == UNTIL_FAULT

    @property
    def is_stdio(self) -> bool:
        """Whether `runner_only` is a command, and not a URL or a variable that holds one."""
        is_a_url = re.fullmatch(r"https?://\S*|\$\{\S*", self.runner_only)
        return bool(self.runner_only) and self.kind == DEFAULT_KIND and not is_a_url

    @property
    def has_endpoint(self) -> bool:
        return bool(self.url) or self.is_mock

    @property
    def address(self) -> str:
        return self.url or self.runner_only

    @property
    def secrets(self) -> list[str]:
        """The credentials in its headers and its URL."""
        return [*secrets_in((self.headers or {}).items()), *secrets_in_url(self.address)]

    def with_masked_url(self) -> Self:
        shown = {"url": self.url and masked_url(self.url)}
        return self.model_copy(update=shown | {"runner_only": masked_url(self.runner_only)})

    @model_validator(mode="before")
    @classmethod
    def _explain_commands(cls, data: object) -> object:
        if isinstance(data, dict) and "command" in data:
            message = "The studio runs no commands. A stdio target goes in an experiment file."
            raise invalid({("command",): message})
        return data

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        if check_function_fields(self, self.kind, ("url", "runner_only", "headers")):
            return self
        if not self.address and not self.replies:
            raise invalid({("url",): "This field is required."})
        check_mock_and_replay(self.kind, self.replies, replay=self.replay, is_real=not self.is_mock)
        return self

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not _TARGET_NAME.fullmatch(name):
            raise ValueError(
                "Use up to 64 lower-case letters, digits and underscores, starting with a letter."
            )
        if name == "sse":
            raise ValueError("Choose another name: some clients switch transport on seeing 'sse'.")
        return name


class Effect(StrEnum):
    READ = "read"
    WRITE = "write"


class ToolFacts(Spec):
    """What the judge should know about a tool."""

    effect: Effect | None = None
    identity: tuple[Name, ...] | None = None
    """The arguments that make two calls the same call. By default, all of them."""
    idempotency_key: Name | None = None
    """The argument that makes a repeated write safe."""
    idempotent: bool | None = None
    """Repeating the same call changes nothing more."""
    fallbacks: tuple[Name, ...] | None = None
    """Tools that can stand in for this one."""
    confirmed_by: tuple[Name, ...] | None = None
    """Reads that show whether this write took effect."""
    escalates: bool | None = None
    """Calling it tells a person."""
    optional: bool | None = None
    """The task can be done without it."""


class Price(Spec):
    """For a million tokens, in any one currency."""

    input: float = Field(ge=0, le=1e6)
    output: float = Field(ge=0, le=1e6)


class ScenarioSpec(Spec):
    name: Name
    task: Prose = ""
    cases: Cases = ()
    """Several tasks, each with its own base run. A run's copy has only that run's case."""
    targets: tuple[Target, ...] = Field(min_length=1, max_length=50)
    tools: dict[Name, ToolFacts] = Field({}, max_length=1000)
    """Facts by a tool's name, a glob, or `target/name`."""
    expect: Expectations = Expectations()
    time_budget_s: float | None = Field(None, gt=0, le=1e6)
    max_attempts: int = Field(10, ge=1, le=1_000_000)
    """More attempts in a row than this, with no clean reply, are a runaway loop."""
    high_stakes: bool = False
    """Its monitors allow a fifth of the errors."""
    prices: dict[Name, Price] = Field({}, max_length=100)
    """By a model's name or a glob. Tokens that the agent reports by itself are priced by `*`."""

    @property
    def kinds(self) -> dict[str, TargetKind]:
        return {target.name: target.kind for target in self.targets}

    @property
    def case(self) -> Case | None:
        """In a run's copy of its scenario: the run's case, if it has one."""
        return self.cases[0] if self.cases else None

    def for_case(self, case_id: str) -> Self:
        """Return the copy for a run of this case, with its task and all its expectations.

        With no id, the run has the scenario's own task. Raises Invalid for an unknown id.
        """
        if not case_id:
            return self.model_copy(update={"cases": ()}) if self.cases else self
        if (case := next((one for one in self.cases if one.id == case_id), None)) is None:
            hint = did_you_mean(case_id, (one.id for one in self.cases))
            raise Invalid({"case": f"The scenario has no case '{case_id}'. {hint}".strip()})
        task, expect = case.all_asked or self.task, self.expect.plus(case.expect)
        return self.model_copy(update={"task": task, "expect": expect, "cases": (case,)})

    def with_masked_urls(self) -> Self:
        return self.model_copy(update={"targets": tuple(t.with_masked_url() for t in self.targets)})

    def redacted(self, redactor: Redactor) -> Self:
        """Mask secrets in the task and the expected texts, so that they match the record."""
        task = redactor.text(self.task)[:MAX_PROSE_LENGTH]
        cases = tuple(case.redacted(redactor) for case in self.cases)
        expect = self.expect.redacted(redactor)
        return self.model_copy(update={"task": task, "cases": cases, "expect": expect})

    @model_validator(mode="before")
    @classmethod
    def _explain_state(cls, data: object) -> object:
        if isinstance(data, dict) and "state" in data and "state" not in cls.model_fields:
            message = (
                "The studio and its monitors cannot copy a folder. `state` goes in an experiment "
                "file, for `chaosstudio run`."
            )
            raise invalid({("state",): message})
        return data

    @model_validator(mode="after")
    def _check_target_names_differ(self) -> Self:
        names = [target.name for target in self.targets]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise invalid({("targets", index, "name"): f"Two targets are named '{name}'."})
        return self

    @model_validator(mode="after")
    def _check_models_of_functions(self) -> Self:
        models, taken = [t.name for t in self.targets if t.kind in MODEL_KINDS], set()
        for index, target in enumerate(self.targets):
            if target.kind != FUNCTION_KIND:
                continue
            if not models:
                problem = f"Add the model, as a target of the kind {listed(MODEL_KINDS, 'or')}."
            elif target.model not in models:
                problem = f"Name the model target that calls these tools: {listed(models, 'or')}."
            elif target.model in taken:
                problem = f"Another target already holds the function tools of '{target.model}'."
            else:
                taken.add(target.model)
                continue
            raise invalid({("targets", index, "model"): problem})
        return self
