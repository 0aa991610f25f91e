"""From a server's URL, or a client's `mcpServers` file, to the targets of an experiment file."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import json5

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.core.jsondata import Json, as_text, value_at
from chaosstudio.core.redaction import CREDENTIAL_NAME, credentials_in, is_credential_header
from chaosstudio.net.discovery import DEPRECATED_TRANSPORT
from chaosstudio.runner.variables import names_in

USUAL_FILES = (".mcp.json", "mcp.json", ".cursor/mcp.json", ".vscode/mcp.json")
MOST_BYTES = 256 << 10


class ServerList:
    def __init__(self, source: str | None, headers: Sequence[str]) -> None:
        self.targets: list[dict[str, Json]] = []
        self.secrets: dict[str, str] = {}
        """Credentials that were found, by the variable that stands for each in the file."""
        source = source or next((name for name in USUAL_FILES if Path(name).is_file()), None)
        if source is None:
            raise CommandFailed("Give an MCP server's URL, or the path of an mcpServers file.")
        if not all(":" in header for header in headers):
            raise CommandFailed("Write each --header as 'Name: value'.")
        if "://" not in source:
            for name, server in _servers_in(Path(source)).items():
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
                is_secret, variable = is_credential_header(header), f"{name}_{header}"
                target["headers"][header] = self._hide(variable, value) if is_secret else value
        elif isinstance(server.get("command"), str) and isinstance(server.get("args", []), list):
            words = [server["command"], *server.get("args", [])]
            target["command"] = self._without_credentials(f"{name}_secret", [*map(_plain, words)])
            target["env"] = {
                key: self._hide(key, value)
                if CREDENTIAL_NAME.search(key) or any(credentials_in([value]))
                else value
                for key, value in _mapping(server, "env").items()
            }
        else:
            raise CommandFailed(f"The server '{label}' has neither a url nor a command and args.")
        self.targets.append({key: value for key, value in target.items() if value})

    def _without_credentials(self, label: str, words: list[str]) -> list[str]:
        for number, secret in enumerate(filter(None, list(credentials_in(words))), start=1):
            variable = self._hide(f"{label}_{number}", secret)
            words = [word.replace(secret, variable) for word in words]
        return words

    def _url(self, name: str, url: str) -> str:
        def hide(found: re.Match[str]) -> str:
            key, value = found.groups()
            is_secret = CREDENTIAL_NAME.search(key)
            return f"{key}={self._hide(f'{name}_{key}', value) if is_secret else value}"

        return re.sub(r"(?<=[?&])([\w-]+)=([^&]+)", hide, url)

    def _hide(self, label: str, value: str) -> str:
        if names_in(value) or not value:
            return value
        variable = re.sub(r"\W+", "_", label.upper(), flags=re.ASCII)
        scheme = re.match(r"(?:Bearer|Basic|Token) +|", value, re.IGNORECASE)
        prefix = scheme[0] if scheme else ""
        self.secrets[variable] = value.removeprefix(prefix)
        return f"{prefix}${{{variable}}}"


def _servers_in(path: Path) -> dict[str, Json]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise CommandFailed(f"{path} is over {MOST_BYTES:,} bytes. Copy its servers out first.")
        document = json5.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CommandFailed(
            f"{path}: {error.strerror}. A URL starts with http:// or https://."
        ) from None
    except (ValueError, RecursionError) as error:
        raise CommandFailed(f"{path} is not JSON in UTF-8: {error}") from None
    for place in (("mcpServers",), ("servers",), ("mcp", "servers")):
        if isinstance(servers := value_at(document, place), dict):
            in_use = {
                k: v for k, v in servers.items() if isinstance(v, dict) and not v.get("disabled")
            }
            if in_use:
                return in_use
    raise CommandFailed(f"{path} has no server under `mcpServers`.")


def _mapping(server: Json, key: str) -> dict[str, str]:
    given = server.get(key)
    return {name: _plain(value) for name, value in given.items()} if isinstance(given, dict) else {}


def _plain(value: Json) -> str:
    """Editors have their own ways to write a variable."""
    text = as_text(value).replace("${workspaceFolder}", ".").replace("${env:", "${")
    return re.sub(r"(?<=\$\{)input:([^}]+)", lambda m: re.sub(r"\W", "_", m[1].upper()), text)


def _name_for(url: str) -> str:
    try:
        labels = (urlsplit(url).hostname or "").split(".")[:-1]
    except ValueError:
        labels = []
    telling = [label for label in labels if label not in ("www", "mcp", "api")]
    return telling[0] if telling and telling[0][:1].isalpha() else "tools"
