"""What `serve` checks before it starts. Each problem says its fix."""

import os
from collections.abc import Iterator

from chaosstudio.config import PREFIX, config, setting_names
from chaosstudio.data.wording import did_you_mean
from chaosstudio.domain.scenario import origin_of
from chaosstudio.journal.interface import JournalDown
from chaosstudio.net.egress import is_loopback

MIN_SECRET_KEY_LENGTH = 32
MIN_REDIS_VERSION = (6, 2)


def refusals(*, host: str, uses_the_database: bool) -> Iterator[str]:
    given = config().variables
    make = "`openssl rand -base64 32` makes one."
    if not given.encryption_keys:
        yield f"Set {PREFIX}ENCRYPTION_KEYS, the same for every process. {make}"
    if uses_the_database and len(given.secret_key or "") < MIN_SECRET_KEY_LENGTH:
        yield f"Set {PREFIX}SECRET_KEY to {MIN_SECRET_KEY_LENGTH} characters or more. {make}"
    if uses_the_database and bool(given.database_url) != bool(given.redis_url):
        yield f"Set both {PREFIX}DATABASE_URL and {PREFIX}REDIS_URL, or neither."
    yield from _address_problems(host, ["public_url"] * uses_the_database + ["proxy_url"])
    if uses_the_database and given.is_public and given.is_open_for_signup and given.egress_allow:
        yield (
            f"Anyone could sign up and reach the ranges in {PREFIX}EGRESS_ALLOW. Set "
            f"{PREFIX}SIGNUP=false, and invite people instead."
        )
    if given.redis_url and given.encryption_keys:
        yield from _redis_problems()


def _address_problems(host: str, names: list[str]) -> Iterator[str]:
    given = config().variables
    for name in names:
        scheme, public_host, _ = origin_of(getattr(given, name))
        if name not in given.model_fields_set and not is_loopback(host):
            yield f"Set {PREFIX}{name.upper()} to the address at which others reach this."
        elif scheme == "http" and not is_loopback(public_host) and not given.allow_http:
            yield (
                f"{PREFIX}{name.upper()} would carry passwords and tokens in clear. Use https, or "
                f"on a network that you trust, set {PREFIX}ALLOW_HTTP=true."
            )


def _redis_problems() -> Iterator[str]:
    try:
        facts = _redis_facts()
    except JournalDown as error:
        yield f"Redis cannot be used. Check {PREFIX}REDIS_URL. {error}"
        return
    if tuple(map(int, str(facts["redis_version"]).split(".")[:2])) < MIN_REDIS_VERSION:
        yield "Upgrade Redis to 6.2 or later."
    if facts.get("maxmemory_policy") != "noeviction":
        yield "Redis may evict a run's record. Start it with `--maxmemory-policy noeviction`."


def _redis_facts() -> dict[str, object]:
    from chaosstudio.journal.redis import RedisJournal

    journal = config().journal
    return journal.server_facts() if isinstance(journal, RedisJournal) else {}


def warnings() -> Iterator[str]:
    known = setting_names()
    for name in os.environ:
        if name.startswith(PREFIX) and name not in known:
            yield f"{name} is no setting. {did_you_mean(name, known)}"
    if config().variables.redis_url and not _redis_facts().get("aof_enabled"):
        yield "A restart of Redis would fail every active run. Start it with `--appendonly yes`."


def database_problem() -> str | None:
    from django.db import OperationalError, connection
    from django.db.migrations.executor import MigrationExecutor

    try:
        executor = MigrationExecutor(connection)
        is_behind = executor.migration_plan(executor.loader.graph.leaf_nodes())
    except OperationalError as error:
        return f"The database cannot be used. Check {PREFIX}DATABASE_URL. {error}"
    finally:
        connection.close()
    if is_behind:
        return "The database is not up to date. Run `chaosstudio manage migrate`."
    return None
