"""The installation's settings, read from `CHAOSSTUDIO_…` variables. Every process shares them."""

import json
import os
import secrets
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from filelock import FileLock
from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field

from chaosstudio.data.base_models import Invalid, M, Spec, parse
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import Url, origin_of
from chaosstudio.journal.interface import Journal
from chaosstudio.journal.sqlite import SqliteJournal
from chaosstudio.net.egress import EgressPolicy, is_loopback
from chaosstudio.net.llm_judge import JudgeSpec
from chaosstudio.net.secrets import Vault, new_encryption_key

PREFIX = "CHAOSSTUDIO_"
_PRIVATE_FILES = ("studio.sqlite3*", "journal.sqlite3*", "secrets.json", "secrets.new", "queue")


class BadSetting(Exception):
    pass


def _split(text: object) -> object:
    return text.replace(",", " ").split() if isinstance(text, str) else text


def _check_key(key: str) -> str:
    try:
        Vault([key])
    except ValueError:
        raise ValueError("Each key is 32 bytes in base64: `openssl rand -base64 32`.") from None
    return key


def _check_database(url: str) -> str:
    if not url.startswith(("postgres://", "postgresql://")):
        raise ValueError("Give a postgresql:// URL, or leave it unset to use SQLite.")
    return url


def _check_redis(url: str) -> str:
    if not url.startswith(("redis://", "rediss://")):
        raise ValueError("Give a redis:// or rediss:// URL, or leave it unset to use SQLite.")
    if url.startswith("redis://") and "ssl_" in urlsplit(url).query:
        raise ValueError("The ssl_ options need a rediss:// URL.")
    return url


def _check_email(url: str) -> str:
    if not url.startswith(("smtp://", "smtp+tls://", "smtp+ssl://")):
        raise ValueError("Give a URL that starts with smtp://, smtp+tls:// or smtp+ssl://.")
    return url


Origin = Annotated[Url, AfterValidator(lambda url: url.rstrip("/"))]
Cidr = Annotated[str, AfterValidator(lambda cidr: str(ip_network(cidr, strict=False)))]
Key = Annotated[str, AfterValidator(_check_key)]


class Variables(Spec):
    home: Path = Field(default_factory=lambda: user_data_path("chaosstudio"))
    database_url: Annotated[str, AfterValidator(_check_database)] | None = None
    redis_url: Annotated[str, AfterValidator(_check_redis)] | None = None
    public_url: Origin = "http://127.0.0.1:8000"
    proxy_url: Origin = "http://127.0.0.1:8001"
    own_ports: Annotated[tuple[int, ...], BeforeValidator(_split)] = ()
    secret_key: str | None = None
    encryption_keys: Annotated[tuple[Key, ...], BeforeValidator(_split)] = ()
    egress_allow: Annotated[tuple[Cidr, ...], BeforeValidator(_split)] = ()
    url: Origin | None = None
    api_key: str | None = None
    signup: bool | None = None
    email_url: Annotated[str, AfterValidator(_check_email)] | None = None
    email_from: str = "Chaos Studio <chaosstudio@localhost>"
    trusted_proxies: int = Field(0, ge=0)
    allow_http: bool = False
    metrics_token: str | None = None
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["info", "warning", "error"] = "warning"
    shutdown_grace_s: int = Field(30, ge=0)

    @property
    def is_public(self) -> bool:
        """Whether people reach the studio from other machines."""
        return not is_loopback(origin_of(self.public_url)[1])

    @property
    def is_open_for_signup(self) -> bool:
        """Whether someone with no invitation may create an account."""
        return not self.is_public if self.signup is None else self.signup


@dataclass(frozen=True)
class Config:
    variables: Variables
    limits: Limits
    judge: JudgeSpec | None

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> "Config":
        """Raises BadSetting, which names the variable."""
        has_judge = any(_values(environ, JudgeSpec, "JUDGE_").values())
        return cls(
            variables=_parse(environ, Variables),
            limits=_parse(environ, Limits),
            judge=_parse(environ, JudgeSpec, "JUDGE_") if has_judge else None,
        )

    @cached_property
    def home(self) -> Path:
        home = self.variables.home.expanduser().absolute()
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A folder that was there may hold others' files too, so its own mode stays.
            for pattern in _PRIVATE_FILES:
                for path in home.glob(pattern):
                    _make_private(path)
        except OSError as error:
            raise _unusable(home, error) from None
        return home

    def private_file(self, name: str) -> Path:
        """A file in the data folder that only its owner can read, made empty if it is missing.

        SQLite gives the files that it adds beside a database the mode of that database.
        """
        path = self.home / name
        try:
            # Never opens one that exists: closing it would drop this process's SQLite locks.
            with suppress(FileExistsError):
                path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise _unusable(path, error) from None
        return path

    @property
    def secret_key(self) -> str:
        return self.variables.secret_key or self._generated["secret_key"]

    @property
    def encryption_keys(self) -> tuple[str, ...]:
        return self.variables.encryption_keys or tuple(self._generated["encryption_key"].split(","))

    @cached_property
    def vault(self) -> Vault:
        return Vault(self.encryption_keys)

    @cached_property
    def journal(self) -> Journal:
        if self.variables.redis_url:
            from chaosstudio.journal.redis import RedisJournal

            return RedisJournal(self.variables.redis_url, self.vault)
        return SqliteJournal(self.private_file("journal.sqlite3"), self.vault)

    @cached_property
    def egress(self) -> EgressPolicy:
        given = self.variables
        ports = given.own_ports or (origin_of(given.public_url)[2], origin_of(given.proxy_url)[2])
        stores = [
            (urlsplit(url), port)
            for url, port in ((given.database_url, 5432), (given.redis_url, 6379))
            if url
        ]
        return EgressPolicy(
            [ip_network(cidr) for cidr in given.egress_allow],
            frozenset(ports),
            own_services=[(url.hostname or "localhost", url.port or port) for url, port in stores],
        )

    def store_encryption_keys(self, keys: Sequence[str]) -> None:
        _write_secrets(self.home / "secrets.json", self._generated["secret_key"], ",".join(keys))

    @cached_property
    def _generated(self) -> dict[str, str]:
        """The secrets of an embedded studio, made on its first start."""
        path = self.home / "secrets.json"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _write_secrets(path, secrets.token_urlsafe(48), new_encryption_key())
        stored: dict[str, str] = json.loads(path.read_text())
        return stored


def _make_private(path: Path) -> None:
    with suppress(FileNotFoundError):  # SQLite's own files come and go.
        if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
            path.chmod(mode & 0o700)


def _unusable(path: Path, error: OSError) -> BadSetting:
    return BadSetting(f"{PREFIX}HOME: cannot use {error.filename or path}: {error.strerror}.")


def _write_secrets(path: Path, secret_key: str, encryption_keys: str) -> None:
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps({"secret_key": secret_key, "encryption_key": encryption_keys}))
    draft.replace(path)


def setting_names() -> list[str]:
    names = [*Variables.model_fields, *Limits.model_fields]
    names += [f"judge_{name}" for name in JudgeSpec.model_fields]
    return [PREFIX + name.upper() for name in names]


def _values(environ: Mapping[str, str], model: type[M], group: str) -> dict[str, str]:
    given = {name: environ.get(f"{PREFIX}{group}{name.upper()}", "") for name in model.model_fields}
    return {name: value.strip() for name, value in given.items() if value.strip()}


def _parse(environ: Mapping[str, str], model: type[M], group: str = "") -> M:
    try:
        return parse(model, _values(environ, model, group))
    except Invalid as invalid:
        problems = (
            f"{PREFIX}{group}{field.partition('[')[0].upper()}: {problem}"
            for field, problem in invalid.fields.items()
        )
        raise BadSetting(" ".join(problems)) from None


@cache
def config() -> Config:
    return Config.read(os.environ)
