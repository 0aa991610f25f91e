"""An experiment file in its folder and environment: what really runs, and what may be stored."""

import re
import shlex
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from secrets import token_hex
from typing import Self

from chaosstudio.credentials.forms import is_words
from chaosstudio.credentials.redaction import Redactor, can_be_masked, mask_key
from chaosstudio.credentials.search import credentials_in, secrets_in
from chaosstudio.credentials.urls import secrets_in_url
from chaosstudio.data.base_models import Invalid, Spec, parse
from chaosstudio.data.jsondata import Json, Location, with_texts
from chaosstudio.data.yaml_text import MAX_FILE_BYTES, ConfigError, YamlText
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import Headers, ScenarioSpec, Target, Url
from chaosstudio.domain.state import STATE_VARIABLE
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.experiments.plan import ExperimentPlan
from chaosstudio.engine.file import checks, state
from chaosstudio.engine.file.cases import WrittenCases
from chaosstudio.engine.file.other_files import (
    dotenv_in,
    path_of_setting,
    read_client_config,
    read_env_files,
)
from chaosstudio.engine.file.places import (
    FILLED_ONCE,
    HOOKS,
    TAKES_VARIABLES,
    place_of,
)
from chaosstudio.engine.file.schema import ExperimentFile, FileTarget
from chaosstudio.engine.file.secrets import (
    classify_variables,
    secrets_in_setting,
    secrets_in_variable,
)
from chaosstudio.engine.file.variables import expand, names_in, unset_in
from chaosstudio.engine.file.variants import check_not_overridden, choose_variant
from chaosstudio.net.posting import SigningSecret

Variables = Mapping[str, str] | None
_PLAIN_FIELDS = ("name", "kind", "replay", "replies", "model")


class AgentAddress(Spec):
    url: Url
    headers: Headers
    signing_secret: SigningSecret | None


class Setup:
    """Reads and checks an experiment file.

    Raises ConfigError for whatever can be found wrong with no server running.

    `mask_root` is a lasting secret. With it, a scenario's masks are the same in every experiment.
    """

    def __init__(
        self,
        path: Path,
        environ: Mapping[str, str],
        limits: Limits,
        mask_root: str = "",
        *,
        text: str | None = None,
        variant: str | None = None,
    ) -> None:
        self._text = read_text(path) if text is None else YamlText(text)
        self._text.data = self._amended(self._text.data)
        self.variant, self.variants = choose_variant(self._text, variant)
        self.folder, self.limits, self._given = path.absolute().parent, limits, environ
        self.environ = {k: v for k, v in environ.items() if not k.startswith("CHAOSSTUDIO_")}
        self.environ.pop(STATE_VARIABLE, None)
        self.environ["PWD"] = str(self.folder)
        self.file = self._text.as_a(ExperimentFile)
        self.command = self.file.agent.command or ()
        self.gives_task = True
        """False for an agent that is only watched, and has a task of its own."""
        self.tool_names: list[str] = []
        """A variable that only names a tool is no secret, and hiding it would rename the tool."""
        self.real_urls: dict[str, str] = {}
        """By target, those that the agent is given in place of an endpoint."""
        self.state_copies: dict[str, Path] = {}
        """By the id of each run in progress, its copy of the `state` folder."""
        self.mask_key = mask_key(mask_root or token_hex(), "runner", self.file.scenario.name)
        self._is_secret = classify_variables(self.file)
        """For each variable that the file uses."""
        try:
            self.env_files = read_env_files(self.file, self.folder, self.environ)
            self.state_folder = state.folder_in(self.file, self.folder, self.environ)
            """The user's own fixtures, if the scenario has `state`."""
            self._written_cases = WrittenCases(self.file.scenario, self.folder, self.environ)
            if self.variant:
                check_not_overridden(self.variants[self.variant], self._written_cases.cases)
            self.refuse(
                checks.variable_problems(
                    self.file, self._written_cases, self.environ, self.env_files, self._is_secret
                )
            )
            self.cases = {case.id: case for case in self._written_cases.filled(self._expand)}
            """By id, as the agent gets them, with any secret in them."""
            self.file = parse(ExperimentFile, with_texts(self._text.data, self._as_stored))
            self.client_config = read_client_config(self.file, self.folder, self.environ)
            """The agent's own list of MCP servers, if the file names one."""
            self.targets = self._targets(self.environ, stored=False)
            self.agent_address = self._agent_address()
            """None if the agent is a command."""
            self._scenario = self._filled_scenario()
            self.refuse(checks.gate_problems(self.file, self._scenario))
        except Invalid as invalid:
            raise self._text.locate(invalid) from None
        self.check_profiles(Catalog())

    def _amended(self, data: Json) -> Json:
        """Return the file's data as it is to be read. A subclass may change it."""
        return data

    @classmethod
    def of_text(
        cls,
        text: str,
        folder: Path,
        environ: Mapping[str, str],
        limits: Limits,
        mask_root: str = "",
    ) -> Self:
        """Read an experiment from YAML or JSON in memory, as if it were a file in this folder."""
        return cls(folder / "chaos.yaml", environ, limits, mask_root, text=text)

    def expanded(self, words: Iterable[str], more: Mapping[str, str] | None = None) -> list[str]:
        values = {**self.environ, **(more or {})}
        return [expand(word, values) for word in words]

    def environ_with(self, *layers: Mapping[str, str]) -> dict[str, str]:
        """Return the variables of a child process. Each layer may refer to those before it."""
        environ = dict(self.environ)
        for layer in layers:
            environ |= {name: expand(value, environ) for name, value in layer.items()}
        return environ

    def environ_of(self, server: FileTarget, run: Variables = None) -> dict[str, str]:
        """Return the variables of a stdio server. `run` has those of its run."""
        inherited = self._inherited_by(server, run)
        own = {name: expand(value, inherited) for name, value in server.env.items()}
        return inherited | {"PWD": str(self.folder_of(server, run))} | own

    def folder_of(self, server: FileTarget, run: Variables = None) -> Path:
        """Return the folder in which a stdio server starts."""
        written = expand(server.cwd or "", self._inherited_by(server, run))
        return path_of_setting(written, self.folder, self.environ)

    def command_of(self, server: FileTarget, run: Variables = None) -> list[str]:
        """Return the command that starts a stdio server."""
        return self.expanded(server.command or (), self._inherited_by(server, run))

    def _inherited_by(self, server: FileTarget, run: Variables) -> dict[str, str]:
        return {**self.environ, **self.env_files[server.name], **(run or {})}

    @cached_property
    def dotenv(self) -> dict[str, str]:
        return dotenv_in(self.folder)

    def give_command(self, words: Sequence[str]) -> None:
        """Use this command in place of the file's agent. The shell has filled in its variables."""
        self.command = tuple(re.sub(r"\$\{(?!CHAOS_)", "$${", word) for word in words)
        self.agent_address = None

    def leave_sign_in_to_agent(self, names: Sequence[str]) -> None:
        """Intercept these targets, unless the file says otherwise or the agent is a service.

        The agent's tokens and registration belong to the server's address, so it must keep that.
        """
        targets = list(self.file.scenario.targets)
        for index, target in enumerate(targets):
            may_be = target.intercept or "intercept" not in target.model_fields_set
            if target.name in names and may_be and not self.agent_address:
                targets[index] = target.model_copy(update={"intercept": True})
                self.real_urls[target.name] = self.targets[index].url or ""
        scenario = self.file.scenario.model_copy(update={"targets": tuple(targets)})
        self.file = self.file.model_copy(update={"scenario": scenario})

    @property
    def task(self) -> str:
        """The task as the agent gets it, with any secret in it."""
        return expand(self.file.scenario.task, self.environ)

    def run_variables(self, run_id: str, case_id: str = "") -> dict[str, str]:
        """Return the variables that the agent, the hooks and the stdio servers share."""
        variables = {"CHAOS_RUN_ID": run_id}
        if case := self.cases.get(case_id):
            asked = {"CHAOS_CASE_ID": case.id, "CHAOS_TASK": case.all_asked}
            variables = case.vars | variables | asked
        elif self.gives_task:
            variables["CHAOS_TASK"] = self.task
        if copy := self.state_copies.get(run_id):
            variables[STATE_VARIABLE] = str(copy)
        return {name: self.with_state(text, run_id) for name, text in variables.items()}

    def with_state(self, text: str, run_id: str) -> str:
        """Put the path of the run's copy in the place of ${CHAOS_STATE}, as in a task."""
        copy = self.state_copies.get(run_id)
        return text.replace(state.REFERENCE, str(copy)) if copy else text

    def experiment_plan(
        self, catalog: Catalog, system_name: str, trials: int | None = None
    ) -> ExperimentPlan:
        """Return the file's plan. `trials` takes the place of all that the file has."""
        own_trials = {} if trials else self.file.settings.profile_trials
        file, trials = self.file, trials or self.file.trials
        presets = [entry for entry in file.entries if isinstance(entry, str)]
        return ExperimentPlan(
            scenario=self.scenario,
            catalog=catalog,
            system_name=system_name,
            trials=trials,
            profile_trials=own_trials,
            base_trials=file.settings.base_trials_for(trials, presets),
            seed=file.seed,
            verifiers=file.verifiers,
            gate=file.gate,
            settings=file.settings,
            has_state=self.state_folder is not None,
        )

    @property
    def scenario(self) -> ScenarioSpec:
        """The scenario as the studio stores it, with no secret."""
        return self._scenario.redacted(self.record_redactor)

    @property
    def secrets(self) -> tuple[str, ...]:
        """The file's secret variables, and any other variable that looks like a credential."""
        headers = [pair for target in self.targets for pair in (target.headers or {}).items()]
        commands = [self.command, *(getattr(self.file, name) or () for name in HOOKS)]
        commands += [(target.url,) for target in self.file.scenario.targets if target.url]
        typed = [secret for words in commands for secret in credentials_in(self.expanded(words))]
        for target in self.file.scenario.targets:
            typed += credentials_in(self.command_of(target))
        if self.client_config:
            written = self.client_config.credentials.values()
            typed += [secret for found in written for secret in found if not is_words(secret)]
        if address := self.agent_address:
            headers += address.headers.items()
            typed += filter(None, [*secrets_in_url(address.url), address.signing_secret])
        found = (*secrets_in(headers), *typed, *self._secrets_in_variables)
        return tuple(value for value in found if not any(value in name for name in self.tool_names))

    @cached_property
    def _secrets_in_variables(self) -> list[str]:
        own = [self.file.agent.env, *(target.env for target in self.file.scenario.targets)]
        written = [(name, value) for layer in own for name, value in layer.items()]
        found: list[str] = []
        for case in self.cases.values():
            found += (one for pair in case.vars.items() for one in secrets_in_setting(*pair))
        for name, value in written:
            found += secrets_in_setting(name, expand(value, self.environ))
        layers = (self._given, self.dotenv, *self.env_files.values())
        for name, value in (pair for layer in layers for pair in layer.items()):
            found += secrets_in_variable(name, value, self._is_secret)
        found += credentials_in([self.environ.get(name, "") for name in self._is_secret])
        return list(dict.fromkeys(found))

    @property
    def redactor(self) -> Redactor:
        """Masks the secrets in messages and command lines."""
        return Redactor(self.secrets)

    @property
    def record_redactor(self) -> Redactor:
        """Masks the secrets in what the judge reads, each with a mask of its own."""
        return Redactor(self.secrets, self.mask_key)

    def check_profiles(self, catalog: Catalog, *, before_base_run: bool = False) -> None:
        """Raise ConfigError for what could never work. A base run may yet show more tools."""
        self.refuse(
            checks.profile_problems(
                self.file, self._scenario, catalog, self.limits, before_base_run=before_base_run
            )
        )

    def check_agent_can_reach_targets(self) -> None:
        if self.agent_address:
            problem = "An agent at a url cannot start a stdio server. Give this target a url."
            stdio = [n for n, target in enumerate(self.file.scenario.targets) if target.command]
            self.refuse({f"scenario.targets[{n}].command": problem for n in stdio})

    @property
    def variables_for_checks(self) -> dict[str, str]:
        """Those of the first case, with the fixtures in the place of a copy."""
        variables = self.run_variables("check", next(iter(self.cases), ""))
        return variables | ({STATE_VARIABLE: str(self.state_folder)} if self.state_folder else {})

    def check_programs(self) -> None:
        commands = {name: getattr(self.file, name) for name in HOOKS}
        problems = {at: self.why_not_runnable(words) for at, words in commands.items() if words}
        for index, target in enumerate(self.file.scenario.targets):
            at = f"scenario.targets[{index}]"
            if not self.folder_of(target, self.variables_for_checks).is_dir():
                problems[f"{at}.cwd"] = f"There is no folder '{target.cwd}'."
            elif target.command:
                problems[f"{at}.command"] = self.why_not_runnable(target.command, target)
        self.refuse({at: problem for at, problem in problems.items() if problem})

    def why_not_runnable(
        self, command: Sequence[str], server: FileTarget | None = None
    ) -> str | None:
        """Return why a command cannot start. A stdio server has its own folder and variables."""
        run = self.variables_for_checks
        program = (self.command_of(server, run) if server else self.expanded(command, run))[0]
        folder = self.folder_of(server, run) if server else self.folder
        environ = self.environ_of(server, run) if server else self.environ
        return checks.program_problem(program, command[0], folder, environ)

    def refuse(self, problems: Mapping[str, str]) -> None:
        if problems:
            raise self._text.locate(Invalid(problems))

    def _targets(self, values: Mapping[str, str], *, stored: bool) -> tuple[Target, ...]:
        return tuple(
            parse(Target, _fields_of(target, values, stored=stored), f"scenario.targets[{index}].")
            for index, target in enumerate(self.file.scenario.targets)
        )

    def _agent_address(self) -> AgentAddress | None:
        if (agent := self.file.agent).url is None:
            return None
        given = agent.model_dump(include=set(AgentAddress.model_fields))
        return parse(
            AgentAddress, with_texts(given, lambda _, t: expand(t, self.environ)), "agent."
        )

    def _as_stored(self, location: Location, text: str) -> str:
        """Fill in a text that is stored. `$${` becomes `${` also where no variable works."""
        if FILLED_ONCE.match(place := place_of(location)):
            return self._filled(text)
        return text if TAKES_VARIABLES.match(place) else text.replace("$${", "${")

    def _expand(self, text: str, own: Mapping[str, str]) -> str:
        return expand(text, ChainMap(dict(own), self.environ))

    def _filled(self, text: str, own: Mapping[str, str] | None = None) -> str:
        """Fill in its variables, apart from secrets that are too short to be masked."""
        values = {name: self.environ.get(name, "") for name in names_in(text)}
        kept = {k: v for k, v in values.items() if not self._is_secret[k] or can_be_masked(v)}
        return expand(text, {**kept, **(own or {})})

    def _filled_scenario(self) -> ScenarioSpec:
        targets, task = self._targets({}, stored=True), self._filled(self.file.scenario.task)
        cases = self._written_cases.filled(self._filled, stored=True)
        fields = {**vars(self.file.scenario), "targets": targets, "task": task, "cases": cases}
        del fields["state"]
        return parse(ScenarioSpec, fields, "scenario.")


def read_text(path: Path) -> YamlText:
    try:
        with path.open("rb") as file:
            return YamlText(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        advice = " `chaosstudio init` writes one." if isinstance(error, FileNotFoundError) else ""
        raise ConfigError((None, f"{error.strerror}.{advice}")) from None


def _fields_of(target: FileTarget, values: Mapping[str, str], *, stored: bool) -> dict[str, object]:
    fields: dict[str, object] = {name: getattr(target, name) for name in _PLAIN_FIELDS}
    if target.url is None:
        words = target.command or ()
        typed = Redactor([secret for secret in credentials_in(words) if not names_in(secret)])
        return {**fields, "runner_only": shlex.join(map(typed.text, words))}
    url = expand(target.url, values)
    if stored and (unset_in(target.url, values) or not url.startswith("http")):
        return {**fields, "runner_only": target.url}
    headers = {name: expand(value, values) for name, value in target.headers.items()}
    return {**fields, "url": url, "headers": None if stored else headers}
