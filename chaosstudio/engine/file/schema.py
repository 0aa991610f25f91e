"""The experiment file, as it is written."""

import shlex
from typing import Annotated, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from chaosstudio.data.base_models import Label, Name, Prose, Spec, invalid
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.cases import VARIABLE_NAME, Cases
from chaosstudio.domain.kinds import DEFAULT_KIND, TargetKind
from chaosstudio.domain.mocks import MockReply, Replay, check_mock_and_replay
from chaosstudio.domain.scenario import ScenarioSpec, check_function_fields
from chaosstudio.engine.experiments.plan import (
    MAX_PROFILES,
    MAX_VARIANTS,
    ExperimentSettings,
    Gate,
    MainGate,
    PlannedProfile,
    PresetName,
    Seed,
    Trials,
)
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.judge.verifiers import MAX_RULES, AnyRule
from chaosstudio.protocols import PROTOCOLS

_PROCESS_FIELDS = ("env", "env_file", "cwd")
_ADDRESS_FIELDS = ("url", "url_env", "headers", "command", *_PROCESS_FIELDS, "intercept", "server")
_OF_A_COMMAND = ("env", "mcp_config", "handled_exit_codes")
_OF_A_SERVICE = ("headers", "signing_secret")
SHELL_OPERATORS = {"&&", "||", "|", ";", ">", ">>", "<", "&", "2>&1"}


def _words_of(command: object) -> object:
    if not isinstance(command, str):
        return command
    words = shlex.split(command)
    if SHELL_OPERATORS.intersection(words) or "\n" in command.strip():
        raise ValueError('This is run with no shell. For one, write [sh, -c, "…"].')
    return words


Command = Annotated[
    tuple[Prose, ...],
    Field(min_length=1),
    BeforeValidator(_words_of, json_schema_input_type=str | list[str | float]),
]
Variable = Annotated[str, Field(pattern=f"^{VARIABLE_NAME}$")]
FilePath = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Values = Annotated[
    dict[Variable, Prose],
    BeforeValidator(lambda given: given, json_schema_input_type=dict[str, str | float | bool]),
]


class FileTarget(Spec):
    """An upstream at a URL, an MCP server on stdio, a mock, or the agent's function tools."""

    name: str
    kind: TargetKind = DEFAULT_KIND
    server: str | None = Field(None, min_length=1, max_length=200)
    """For an MCP server: its name in the agent's mcp_config, and in CHAOS_MCP_CONFIG."""
    url: str | None = None
    url_env: Variable | None = None
    """A variable of the agent's that is set to this target's endpoint."""
    headers: dict[str, str] = {}
    """Added by the proxy, and never stored."""
    command: Command | None = None
    env: Values = {}
    """For the command, besides the runner's own variables."""
    env_file: FilePath | None = None
    """A file of NAME=value lines for the command. `env` wins over it."""
    cwd: FilePath | None = None
    """The folder in which the command starts. By default, that of this file."""
    replay: Replay = False
    """Live in the base run, whose record answers the others. For a model, give `until_fault`."""
    replies: tuple[MockReply, ...] = ()
    """With no url or command, all that it answers. With `replay`, they fill the record's gaps."""
    intercept: bool = False
    """The agent keeps the url as its address, and is led to the proxy by HTTPS_PROXY."""
    model: str | None = None
    """For the kind `functions`: the model target in whose conversations these tools are called."""

    @property
    def server_name(self) -> str:
        """The name by which the agent knows it."""
        return self.server or self.name

    @property
    def can_be_listed(self) -> bool:
        """Whether it is an MCP server, which a client's file can list."""
        return bool(PROTOCOLS[self.kind].session_header)

    @model_validator(mode="after")
    def _check_one_way_in(self) -> Self:
        if check_function_fields(self, self.kind, _ADDRESS_FIELDS):
            return self
        ways = [way for way in (self.url, self.command) if way is not None]
        if ways[1:] or not (ways or self.replies):
            raise ValueError("Give either a url or a command, or replies for a mock.")
        check_mock_and_replay(self.kind, self.replies, replay=self.replay, is_real=bool(ways))
        if self.command and not self.can_be_listed:
            raise invalid({("command",): "Only an MCP server can be a command. Give a url."})
        if self.server and not self.can_be_listed:
            raise invalid({("server",): "Only an MCP server has a name in a client's file."})
        needs = {
            **dict.fromkeys(_PROCESS_FIELDS, None if self.command else "command"),
            "headers": None if self.url else "url",
            "url_env": "url" if self.command else None,
            "intercept": None if self.url else "url",
        }
        if stray := [name for name in needs if needs[name] and getattr(self, name)]:
            raise invalid({(name,): f"This goes with a {needs[name]}." for name in stray})
        return self


CasesOrFile = Annotated[
    Annotated[Cases, Tag("a list")] | Annotated[FilePath, Tag("a file")],
    Discriminator(lambda given: "a file" if isinstance(given, str) else "a list"),
]


class FileScenario(ScenarioSpec):
    cases: CasesOrFile = ()  # type: ignore[assignment]
    """Several tasks, each with its own base run: a list, or a JSONL or CSV file."""
    targets: tuple[FileTarget, ...] = Field(min_length=1, max_length=50)  # type: ignore[assignment]
    state: FilePath | None = None
    """A folder that is copied for each run. Commands and env reach the copy as ${CHAOS_STATE}."""

    @model_validator(mode="after")
    def _check_server_names_differ(self) -> Self:
        names = [t.server_name if t.can_be_listed else None for t in self.targets]
        for index, target in enumerate(self.targets):
            if target.server and names.count(target.server) > 1:
                problem = f"Two targets stand for the server '{target.server}'."
                raise invalid({("targets", index, "server"): problem})
        return self


class Agent(Spec):
    command: Command | None = None
    """Or give it after `--`."""
    url: str | None = None
    """In place of a command, the address of a running service that is posted each task."""
    headers: dict[str, str] = {}
    """Sent to the url, and never stored."""
    signing_secret: str | None = None
    """Signs what is posted to the url, as a monitor does."""
    name: Label = ""
    """The system name of its runs."""
    env: Values = {}
    mcp_config: FilePath | None = None
    """The file of MCP servers that the command reads. It sees a copy that leads to the proxy."""
    timeout_s: float = Field(60, gt=0, le=86_400)
    handled_exit_codes: tuple[Annotated[int, Field(ge=1, le=255)], ...] = ()
    """Those that mean "I gave up and said so"."""

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        if self.url is not None and self.command:
            raise ValueError("Give either a command or a url.")
        stray: tuple[str, ...]
        if self.url is None:
            needs, stray = "url", _OF_A_SERVICE
        else:
            needs, stray = "command", _OF_A_COMMAND
        if given := [name for name in stray if getattr(self, name)]:
            raise invalid({(name,): f"This goes with a {needs}." for name in given})
        return self


class Variant(Spec):
    """What sets one version of the agent apart, such as its prompt or its model."""

    env: Values = {}
    """Added to the agent's."""
    command: Command | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    """Added to the agent's."""

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        if (self.url is not None or self.headers) and (self.command or self.env):
            raise ValueError("Give either a command and env, or a url and headers.")
        return self

    def applied_to(self, agent: Json) -> Json:
        """Return the agent's fields with this variant's over them."""
        is_a_service = self.url is not None
        if is_a_service or self.command:
            other_kind = ("command", *_OF_A_COMMAND) if is_a_service else ("url", *_OF_A_SERVICE)
            agent = {key: value for key, value in agent.items() if key not in other_kind}
        own = self.model_dump(mode="json", exclude_defaults=True)
        added = {key: agent.get(key, {}) | own[key] for key in ("env", "headers") if key in own}
        return agent | own | added


class Preset(Spec):
    preset: PresetName
    gate: Gate | None = None
    """What the runs of each of its profiles must show, besides."""

    @property
    def name(self) -> str:
        return self.preset


class FileProfile(ProfileSpec):
    gate: Gate | None = None
    """What its own runs must show, besides."""
    trials: Trials | None = None
    """For a failure that comes only now and then. It counts if it is more than the file's."""

    @property
    def spec(self) -> ProfileSpec:
        return ProfileSpec(**{name: getattr(self, name) for name in ProfileSpec.model_fields})


def _kind_of(entry: Json) -> str:
    is_preset = isinstance(entry, Preset) or (isinstance(entry, dict) and "preset" in entry)
    return "a preset" if is_preset else "a profile"


Entry = Annotated[
    Annotated[Preset, Tag("a preset")] | Annotated[FileProfile, Tag("a profile")],
    Discriminator(_kind_of),
    BeforeValidator(
        lambda entry: {"preset": entry} if isinstance(entry, str) else entry,
        json_schema_input_type=PresetName | Preset | FileProfile,
    ),
]


class ExperimentFile(Spec):
    """An experiment for `chaosstudio run`. Keys that start with `x-` are free, for anchors."""

    version: int = Field(1, json_schema_extra={"const": 1})
    scenario: FileScenario
    agent: Agent = Agent()
    variants: dict[Name, Variant] = Field({}, max_length=MAX_VARIANTS)
    """Versions of the agent to run side by side. Each is compared with the first."""
    before_each: Command | None = None
    after_each: Command | None = None
    verify: Command | None = None
    """Runs after the agent. That it exits with 0 is an expectation."""
    profiles: tuple[Entry, ...] = Field((), max_length=MAX_PROFILES)
    verifiers: tuple[AnyRule, ...] = Field((), max_length=MAX_RULES)
    """Rules that every run must keep. Those saved in the studio for this scenario apply too."""
    trials: Trials = 1
    base_trials: Trials | None = None
    """Base runs, for the drop in pass@1. By default one, or `trials` with the `llm` preset."""
    jobs: int = Field(1, ge=1, le=256)
    seed: Seed = 0
    gate: MainGate = MainGate()
    transient_gate: Gate | None = None
    """What a profile's runs must show, besides, if waiting or trying again gets past its faults."""
    baseline: str | None = None
    """For `max_drop`: an experiment's id, or the file that its `--json` wrote."""

    @model_validator(mode="before")
    @classmethod
    def _check_version_first(cls, data: Json) -> Json:
        if not isinstance(data, dict):
            raise ValueError("An experiment file is a mapping. `chaosstudio init` writes one.")
        if str(data.get("version", 1)) not in ("1", "1.0"):
            raise invalid({("version",): "This Chaos Studio reads only version 1. Upgrade it."})
        return {key: value for key, value in data.items() if not str(key).startswith("x-")}

    @property
    def entries(self) -> list[PlannedProfile | PresetName]:
        """The profiles and presets, as the experiment loop takes them."""
        return [
            entry.preset if isinstance(entry, Preset) else PlannedProfile(profile=entry.spec)
            for entry in self.profiles
        ]

    @property
    def settings(self) -> ExperimentSettings:
        return ExperimentSettings(
            transient_gate=self.transient_gate,
            profile_gates={entry.name: (entry.gate,) for entry in self.profiles if entry.gate},
            profile_trials={
                entry.name: entry.trials
                for entry in self.profiles
                if isinstance(entry, FileProfile) and entry.trials
            },
            base_trials=self.base_trials,
            seed=self.seed,
        )

    @property
    def gates(self) -> dict[str, Gate]:
        """Every gate, by its path in the file."""
        own = {f"profiles[{index}].gate": entry.gate for index, entry in enumerate(self.profiles)}
        found = {"gate": self.gate, "transient_gate": self.transient_gate, **own}
        return {path: gate for path, gate in found.items() if gate}


def json_schema() -> Json:
    schema = ExperimentFile.model_json_schema()
    dialect = "https://json-schema.org/draft/2020-12/schema"
    # A trigger with no mode is `always`, so with none it must not match the others too.
    for name, definition in schema["$defs"].items():
        for tag in {"mode", "type"} & definition.get("properties", {}).keys():
            if "const" in definition["properties"][tag] and name != "Always":
                definition["required"] = [tag, *definition.get("required", [])]
    return {"$schema": dialect, **schema, "patternProperties": {"^x-": {}}}
