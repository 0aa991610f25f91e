"""From a server's URL, or a client's file of servers, to the targets of an experiment file.

Nothing here prints or exits.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count, pairwise
from pathlib import Path

from chaosstudio.cli.errors import BAD_USAGE, NO_VERDICT, CommandFailed
from chaosstudio.cli.harmless import is_a_plain_segment, is_harmless
from chaosstudio.credentials.names import holds_a_credential
from chaosstudio.credentials.search import credentials_in
from chaosstudio.data.jsondata import Json, with_texts
from chaosstudio.data.wording import listed
from chaosstudio.data.yaml_text import ConfigError, to_yaml
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import name_for_host
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.engine.file.client_config import BadClientConfig, ClientConfig
from chaosstudio.engine.file.schema import SHELL_OPERATORS
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.file.variables import (
    escaped,
    expand,
    names_in,
    unset_in,
    with_references_replaced,
)
from chaosstudio.engine.local.environment import discover_tools
from chaosstudio.protocols.mcp.config_files import ServerEntry, in_plain_variables
from chaosstudio.protocols.rules import DiscoveryFailed, Unsupported

_URL = re.compile(r"(https?://[^/?#\s]*)([^?#\s]*)(?:\?([^#\s]*))?")
_PLACE_IN_A_DRAFT = re.compile(r"^scenario\.targets\[0\]\.?")


class _Unusable(Exception):
    """One server cannot become a target. The message says why."""


class ServerList:
    """Targets in which a variable stands for each value that may be a credential.

    `source` is a URL or a file. With none, the working folder's usual files are tried, and if none
    lists a server there are no targets. `folder` is that of the experiment file. A server that
    cannot be used is left out, with a notice. Raises CommandFailed for a bad file or header.
    """

    def __init__(
        self,
        source: str | None = None,
        headers: Sequence[str] = (),
        folder: Path = Path(),
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        self.targets: list[dict[str, Json]] = []
        self.notices: list[str] = []
        self._folder = folder.resolve()
        self._environ = {"HOME": str(Path.home()), **environ, "PWD": str(self._folder)}
        self._exit_code = BAD_USAGE
        self._hidden: dict[str, str] = {}
        self._kept_texts: list[list[str]] = []
        self.config = None if source and "://" in source else _config_at(source, self._folder)
        """The client's file, if there is one."""
        if source and not self.config:
            self._written = {name_for_host(source, "tools"): {"url": source}}
        else:
            self._written = self._read_servers(self.config) if self.config else {}
        _add_headers(headers, self._written)
        self._taken = _ambiguous_names(self._written.values())
        """Names that no one value may have: the file refers to them, or gives them several."""
        for label, server in self._written.items():
            try:
                self.targets.append(self._target_of(label, server))
            except _Unusable as problem:
                self._skip(label, str(problem))

    @property
    def secrets(self) -> dict[str, str]:
        """The values that are left out, by the variable that stands for each."""
        used = names_in(repr([self.targets, self._kept_texts]))
        return {name: value for name, value in self._hidden.items() if name in used}

    @property
    def agent_config(self) -> str | None:
        """The client's file, as `agent.mcp_config` names it."""
        if self.config is None:
            return None
        path, home = (
            self.config.path.parent.resolve() / self.config.path.name,
            Path.home().resolve(),
        )
        is_in_the_project = (
            path.is_relative_to(self._folder) or self.config.workspace != self._folder
        )
        if path.is_relative_to(home) and not is_in_the_project:
            return f"~/{path.relative_to(home)}"
        return os.path.relpath(path, self._folder) if is_in_the_project else str(path)

    def agent_command(self, command: Sequence[str]) -> list[str]:
        """Return the agent's command with a variable in the place of each credential."""
        try:
            self._kept_texts.append(self._without_credentials("agent", command))
        except _Unusable as problem:
            raise CommandFailed(f"The agent's command cannot be used. {problem}") from None
        return self._kept_texts[-1]

    def without_secrets_in_url(self, target: dict[str, Json]) -> dict[str, Json]:
        """Return another target, with a variable in the place of each credential in its URL."""
        if "url" not in target:
            return target
        self._kept_texts.append([url := self._url(target["name"], escaped(target["url"]))])
        return target | {"url": url}

    def discover(self, limits: Limits) -> Catalog:
        """List the tools of each target, and leave out those that do not answer."""
        pool = ThreadPoolExecutor(8)
        try:
            asked = [
                (target, pool.submit(self._tools_of, target, limits)) for target in self.targets
            ]
            self.targets, listed, tools = [], list[str](), list[Tool]()
            for target, answer in asked:
                label = target.get("server") or target["name"]
                try:
                    found = answer.result()
                except ConfigError as mistakes:
                    causes = (_PLACE_IN_A_DRAFT.sub("", text) for _, text in mistakes.problems)
                    self._skip(label, " ".join(causes).lstrip(": "))
                except DiscoveryFailed as failure:
                    self._skip(label, str(failure))
                    if not isinstance(failure, Unsupported):
                        self._exit_code = NO_VERDICT
                else:
                    listed += found.targets
                    tools += found.tools
                    # One that lists nothing wants a sign-in, which belongs to its own address.
                    self.targets.append(target if found.targets else target | {"intercept": True})
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return Catalog(targets=tuple(listed), tools=tuple(tools))

    def require_a_target(self) -> None:
        """Raise CommandFailed, with the reasons, if there is no target."""
        if self.targets:
            return
        if not self.notices:
            raise CommandFailed(
                "Give the agent's command after `--`, an MCP server's URL, or an mcpServers file."
            )
        heading = [f"No server in {self.config.path} can be used."] if self.config else []
        raise CommandFailed("\n".join([*heading, *self.notices]), self._exit_code)

    def _tools_of(self, target: dict[str, Json], limits: Limits) -> Catalog:
        text = to_yaml({"scenario": {"name": "Draft", "targets": [target]}})
        setup = Setup.of_text(text, self._folder, self._environ | self._hidden, limits)
        if not setup.folder_of(server := setup.file.scenario.targets[0]).is_dir():
            setup.check_programs()
        if server.command and (cause := setup.why_not_runnable(server.command, server)):
            raise DiscoveryFailed(cause)
        return discover_tools(setup)

    def _skip(self, label: str, cause: str) -> None:
        self.notices.append(f"The server '{label}' is left out. {cause}" if self.config else cause)

    def _read_servers(self, config: ClientConfig) -> dict[str, dict[str, Json]]:
        """Return the file's servers with the keys and the variables of an experiment file."""
        servers = {}
        for label, entry in config.servers.items():
            try:
                if problem := "It is disabled." if entry.is_disabled else entry.problem:
                    raise _Unusable(problem)
                servers[label] = _in_our_terms(entry, config, self._folder)
            except _Unusable as cause:
                self._skip(label, str(cause))
        return servers

    def _target_of(self, label: str, server: dict[str, Json]) -> dict[str, Json]:
        name = re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_")[:50]
        name = name if name[:1].isalpha() and name != "sse" else f"server_{name}".rstrip("_")
        # A server whose own name will do keeps it.
        taken = {target["name"] for target in self.targets} | self._written.keys() - {label}
        while name in taken:
            name += "_2"
        target: dict[str, Json] = {"name": name, "server": label != name and escaped(label)}
        env = {
            key: self._env_value(name, key, value) for key, value in server.get("env", {}).items()
        }
        # Its other values may refer to its own variables, as the arguments of mcp-remote do.
        server = with_texts(server, lambda _, text: with_references_replaced(text, env))
        if "url" in server:
            target |= {"url": self._url(name, server["url"]), "headers": {}}
            for header, value in server.get("headers", {}).items():
                target["headers"][header] = self._setting(header, value, f"{name}_{header}")
        else:
            target |= {"command": self._without_credentials(name, server["command"]), "env": env}
            target |= {key: server[key].removeprefix("${PWD}/") for key in ("cwd", "env_file")}
        return {key: value for key, value in target.items() if value}

    def _env_value(self, owner: str, key: str, value: str) -> str:
        return value if is_harmless(key, value) else self._hide(value, key, f"{owner}_{key}")

    def _without_credentials(self, owner: str, command: Sequence[str]) -> list[str]:
        """A command line with a variable in the place of each credential."""
        words = [*command]
        found = [*credentials_in(words), *_unknown_header_values(words)]
        line = "\0".join(words)
        for secret in sorted(dict.fromkeys(found), key=lambda one: _has_a_longer(one, found)):
            # A short one may also be a part of an ordinary word.
            alone = re.compile(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])")
            if secret and not is_harmless("", secret) and any(map(alone.search, words)):
                named = re.search(rf"(\w[\w-]*)(?:=|: ?|\0)(?:\w+ )?{alone.pattern}", line)
                label = named[1] if named and holds_a_credential(named[1]) else "secret"
                variable = self._hide(secret, f"{owner}_{label}")
                words = [alone.sub(variable, word) for word in words]
        return [_URL.sub(lambda url: self._url(owner, url[0]), word) for word in words]

    def _url(self, owner: str, url: str) -> str:
        if not (parts := _URL.fullmatch(url)):
            return url
        origin, path, query = parts.groups()
        segments = (
            one if is_a_plain_segment(one) or names_in(one) else self._hide(one, f"{owner}_url_key")
            for one in path.split("/")
        )

        def parameter(pair: str) -> str:
            key, equals, value = pair.partition("=")
            if not equals or not is_a_plain_segment(key):
                return pair if is_a_plain_segment(pair) else self._hide(pair, f"{owner}_url_key")
            return f"{key}={self._setting(key, value, f'{owner}_{key}')}"

        rest = "" if query is None else "?" + "&".join(map(parameter, query.split("&")))
        return origin + "/".join(segments) + rest

    def _setting(self, name: str, value: str, label: str) -> str:
        """The value of a header or of a query's parameter, as the file may hold it."""
        if is_harmless(name, value):
            return value
        scheme = re.match(r"(?:Bearer|Basic|Token) +", value, re.IGNORECASE)
        prefix = scheme[0] if scheme else ""
        return prefix + self._hide(value.removeprefix(prefix), label)

    def _hide(self, written: str, *labels: str) -> str:
        """A reference to a variable for this value, by the first label that means nothing else."""
        values = self._environ | self._hidden
        if unset := unset_in(written, values):
            raise _Unusable(f"The variable {unset[0]} is not set, or is empty.")
        value = expand(written, values)
        names = [re.sub(r"\W+|^(?=\d)", "_", label.upper(), flags=re.ASCII) for label in labels]
        names = [f"MY_{name}" if name.startswith("CHAOSSTUDIO_") else name for name in names]
        numbered = (f"{names[-1]}_{number}" for number in count(2))
        name = next(one for one in chain(names, numbered) if self._is_free(one, value))
        self._hidden[name] = value
        return f"${{{name}}}"

    def _is_free(self, name: str, value: str) -> bool:
        has_no_other_value = self._hidden.get(name, self._environ.get(name, value)) == value
        return has_no_other_value and name not in self._taken


def _config_at(source: str | None, folder: Path) -> ClientConfig | None:
    try:
        if not source:
            found = ClientConfig.find(Path())
            return found and ClientConfig(found.path, folder)
        config = ClientConfig(Path(source).expanduser(), folder)
    except BadClientConfig as problem:
        is_missing = source and not os.path.lexists(source)
        advice = " A URL starts with http:// or https://." if is_missing else ""
        raise CommandFailed(f"{problem}{advice}") from None
    if not config.servers:
        raise CommandFailed(f"{source} has no server under `mcpServers`, or a key like it.")
    return config


def _in_our_terms(entry: ServerEntry, config: ClientConfig, folder: Path) -> dict[str, Json]:
    """Return a server with the keys and variables of an experiment file that is in `folder`."""
    workspace = f"${{PWD}}/{os.path.relpath(config.workspace, folder)}".removesuffix("/.")
    predefined = config.predefined(workspace, "${HOME}")
    server: dict[str, Json] = {"url": entry.url, "headers": entry.headers}
    if not entry.url:
        try:
            program, *arguments = config.command_of(entry)
        except ValueError:
            raise _Unusable("Its command has a quote that is not closed.") from None
        if SHELL_OPERATORS.intersection(arguments[: len(arguments) + 1 - len(entry.command)]):
            raise _Unusable('Its command needs a shell. Give it as "sh", with the args "-c", "…".')
        server = {"command": [re.sub(r"^~(?=/)", "${HOME}", program), *arguments]}
        for key, path in (("cwd", entry.cwd), ("env_file", entry.env_file)):
            is_anchored = path.startswith(("/", "~", "$", "{")) or (key == "env_file" and not path)
            server[key] = path if is_anchored else f"{workspace}/{path}".removesuffix("/")
    server["env"] = entry.env
    server |= with_texts(server, lambda _, text: in_plain_variables(text, predefined))
    for key, value in (env := server["env"]).items():
        env[key] = with_references_replaced(value, {k: v for k, v in env.items() if k != key})
    if server.get("cwd") == "${PWD}":
        server["cwd"] = ""
    return server


def _add_headers(headers: Sequence[str], servers: Mapping[str, dict[str, Json]]) -> None:
    """Give the headers to the one remote server. Each replaces any of the same name."""
    if not headers:
        return
    if not all(":" in header for header in headers):
        raise CommandFailed("Write each --header as 'Name: value'.")
    remote = [label for label, server in servers.items() if "url" in server]
    if not remote:
        raise CommandFailed("--header is for a server with a url, and there is none.")
    if remote[1:]:  # One server's credential must not reach another.
        raise CommandFailed(
            f"--header is for one server, and {listed(remote)} each have a url. Put the header in "
            "the file, or give that server's URL."
        )
    given = {name.strip(): value.strip() for name, _, value in (h.partition(":") for h in headers)}
    own = servers[remote[0]].get("headers", {}).items()
    kept = {name: value for name, value in own if name.lower() not in map(str.lower, given)}
    servers[remote[0]]["headers"] = kept | given


def _ambiguous_names(servers: Iterable[dict[str, Json]]) -> set[str]:
    values, from_outside = defaultdict[str, set[str]](set), set[str]()
    for server in servers:
        env = server.get("env", {})
        for name, value in env.items():
            values[name.upper()].add(value)
            from_outside.update(names_in(value))
        from_outside.update(set(names_in(repr(server))) - env.keys())
    return from_outside | {name for name, given in values.items() if len(given) > 1}


def _unknown_header_values(words: Sequence[str]) -> Iterator[str]:
    """Find the values of a command line's headers that may be credentials."""
    for option, word in pairwise(["", *words]):
        if word.startswith("--header="):
            option, _, word = word.partition("=")
        name, _, value = word.partition(":")
        value = re.sub(r"^(?:Bearer|Basic) +", "", value.strip())
        if option in ("-H", "--header") and not is_harmless(name, value):
            yield value


def _has_a_longer(secret: str, found: Sequence[str]) -> bool:
    return any(secret in other and secret != other for other in found)
