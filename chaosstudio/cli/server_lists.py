"""From a server's URL, or a client's `mcpServers` file, to the targets of an experiment file."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, pairwise
from pathlib import Path
from urllib.parse import urlsplit

import json5

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.harmless import is_a_plain_segment, is_harmless
from chaosstudio.credentials.names import holds_a_credential
from chaosstudio.credentials.search import credentials_in
from chaosstudio.data.jsondata import Json, as_text, value_at
from chaosstudio.engine.file.variables import expand, names_in, with_references_replaced
from chaosstudio.protocols.mcp.discovery import DEPRECATED_TRANSPORT

DEFAULT_FILES = (".mcp.json", "mcp.json", ".cursor/mcp.json", ".vscode/mcp.json")
MAX_FILE_BYTES = 256 << 10
_URL = re.compile(r"(https?://[^/?#\s]*)([^?#\s]*)(?:\?([^#\s]*))?")


class ServerList:
    """Targets in which a variable stands for each value that may be a credential."""

    def __init__(self, source: str | None, headers: Sequence[str]) -> None:
        self.targets: list[dict[str, Json]] = []
        self.secrets: dict[str, str] = {}
        """The values that are left out, by the variable that stands for each in the file."""
        self.file: Path | None = None
        self._taken: set[str] = set()
        """Names that no one value may have: the file refers to them, or gives them several."""
        source = source or next((name for name in DEFAULT_FILES if Path(name).is_file()), None)
        if source is None:
            raise CommandFailed("Give an MCP server's URL, or the path of an mcpServers file.")
        if not all(":" in header for header in headers):
            raise CommandFailed("Write each --header as 'Name: value'.")
        if "://" not in source:
            self.file = Path(source)
            servers = _servers_in(self.file)
            self._taken = _ambiguous_names(servers.values())
            for name, server in servers.items():
                self._add(name, server)
            return
        pairs = (header.partition(":") for header in headers)
        given = {name.strip(): value.strip() for name, _, value in pairs}
        self._add(_name_for(source), {"url": source, "headers": given})

    def _add(self, label: str, server: Json) -> None:
        name = re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_")[:50]
        name = name if name[:1].isalpha() and name != "sse" else f"server_{name}".rstrip("_")
        while any(target["name"] == name for target in self.targets):
            name += "_2"
        if "sse" in (server.get("type"), server.get("transport")):
            raise CommandFailed(f"The server '{label}' cannot be used. {DEPRECATED_TRANSPORT}")
        target: dict[str, Json] = {"name": name}
        if url := server.get("url") or server.get("serverUrl") or server.get("httpUrl"):
            target |= {"url": self._url(name, _plain(url)), "headers": {}}
            for header, value in _mapping(server, "headers").items():
                target["headers"][header] = self._setting(header, value, f"{name}_{header}")
        elif isinstance(server.get("command"), str) and isinstance(server.get("args", []), list):
            env = _mapping(server, "env")
            for key, value in env.items():
                if not is_harmless(key, value):
                    env[key] = self._hide(value, key, f"{name}_{key}")
            # An argument may refer to the server's own variables, as those of mcp-remote do.
            given = map(_plain, [server["command"], *server.get("args", [])])
            words = [with_references_replaced(word, env) for word in given]
            target |= {"command": self.without_credentials(name, words), "env": env}
        else:
            raise CommandFailed(f"The server '{label}' has neither a url nor a command and args.")
        self.targets.append({key: value for key, value in target.items() if value})

    def without_credentials(self, owner: str, command: Sequence[str]) -> list[str]:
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
        value = expand(written, os.environ)
        names = [re.sub(r"\W+|^(?=\d)", "_", label.upper(), flags=re.ASCII) for label in labels]
        names = [f"MY_{name}" if name.startswith("CHAOSSTUDIO_") else name for name in names]
        numbered = (f"{names[-1]}_{number}" for number in count(2))
        name = next(one for one in chain(names, numbered) if self._is_free(one, value))
        self.secrets[name] = value
        return f"${{{name}}}"

    def _is_free(self, name: str, value: str) -> bool:
        has_no_other_value = self.secrets.get(name, os.environ.get(name, value)) == value
        return has_no_other_value and name not in self._taken


def _ambiguous_names(servers: Iterable[Json]) -> set[str]:
    values, from_outside = defaultdict[str, set[str]](set), set[str]()
    for server in servers:
        env = _mapping(server, "env")
        for name, value in env.items():
            values[name.upper()].add(value)
            from_outside.update(names_in(value))
        from_outside.update(set(names_in(_plain(server))) - env.keys())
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


def _servers_in(path: Path) -> dict[str, Json]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise CommandFailed(
                f"{path} is over {MAX_FILE_BYTES:,} bytes. Copy its servers out first."
            )
        document = json5.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CommandFailed(
            f"{path}: {error.strerror}. A URL starts with http:// or https://."
        ) from None
    except (ValueError, RecursionError) as error:
        raise CommandFailed(f"{path} is not JSON in UTF-8: {error}") from None
    for place in (("mcpServers",), ("servers",), ("mcp", "servers")):
        servers = value_at(document, place)
        entries = servers.items() if isinstance(servers, dict) else ()
        if in_use := {k: v for k, v in entries if isinstance(v, dict) and not v.get("disabled")}:
            return in_use
    raise CommandFailed(f"{path} has no server under `mcpServers`.")


def _mapping(server: Json, key: str) -> dict[str, str]:
    given = server.get(key)
    return {name: _plain(value) for name, value in given.items()} if isinstance(given, dict) else {}


def _plain(value: Json) -> str:
    """Rewrite the editors' own forms of a variable as `${NAME}`."""
    text = as_text(value).replace("${workspaceFolder}", ".").replace("${env:", "${")
    return re.sub(r"(?<=\$\{)input:([^}]+)", lambda m: re.sub(r"\W", "_", m[1].upper()), text)


def _name_for(url: str) -> str:
    try:
        labels = (urlsplit(url).hostname or "").split(".")[:-1]
    except ValueError:
        labels = []
    telling = [label for label in labels if label not in ("www", "mcp", "api")]
    return telling[0] if telling and telling[0][:1].isalpha() else "tools"
