"""The operator's commands: backups, the encryption key, and workspaces."""

import os
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import UUID

from chaosstudio.cli.errors import FAILED, CommandFailed
from chaosstudio.cli.output.files import is_same_file
from chaosstudio.cli.studio import load_django, locking_the_data_folder, migrate
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.wording import did_you_mean
from chaosstudio.domain.limits import PER_WORKSPACE, Limits
from chaosstudio.journal.interface import JournalDown
from chaosstudio.net.secrets import new_encryption_key

if TYPE_CHECKING:
    from apps.workspaces.models import Workspace


def back_up(path: Path) -> None:
    load_django()
    from django.db import connection

    draft = path.with_name(f"{path.name}.part")
    try:
        _refuse_to_replace(path)
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        if connection.vendor == "sqlite":
            _copy_sqlite(connection.settings_dict["NAME"], draft)
        else:
            _run_postgres_tool("pg_dump", "--format=custom", f"--file={draft}")
        draft.replace(path)
    except (OSError, sqlite3.Error) as error:
        raise CommandFailed(f"Cannot back up to {path}: {error}.", FAILED) from None
    finally:
        with suppress(OSError):
            draft.unlink(missing_ok=True)


def _refuse_to_replace(path: Path) -> None:
    """Fail unless the file is missing, is empty, or is an earlier backup."""
    if not path.is_file() or not path.stat().st_size:
        return
    with path.open("rb") as file:
        head = file.read(16)
    is_a_backup = head.startswith(b"PGDMP")
    with suppress(sqlite3.Error), _studio_database(path):
        is_a_backup = not is_same_file(path, config().home / "studio.sqlite3")
    if not is_a_backup:
        raise CommandFailed(f"{path} exists, and is no backup. Give the backup another name.")


def restore(path: Path) -> None:
    """Restore a backup, but only into an empty database, so that a slip destroys nothing."""
    load_django()
    from django.db import connection

    if connection.introspection.table_names():
        raise CommandFailed("The database is not empty. Restore into a new one, or a new HOME.")
    connection.close()
    try:
        if connection.vendor == "sqlite":
            _copy_sqlite(path, connection.settings_dict["NAME"])
        else:
            _run_postgres_tool(
                "pg_restore", "--no-owner", "--single-transaction", str(path.absolute())
            )
    except sqlite3.Error as error:
        raise CommandFailed(f"{path} is no backup of an embedded studio: {error}.") from None
    migrate()


def _copy_sqlite(source: Path, target: Path) -> None:
    with _studio_database(source) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


@contextmanager
def _studio_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open it to read. Raises sqlite3.Error if the file is anything else."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        database.execute("SELECT count(*) FROM workspaces_workspace")
        yield database


def _run_postgres_tool(program: str, *arguments: str) -> None:
    from django.db import connection

    if not shutil.which(program):
        raise CommandFailed(f"Install {program}, which comes with PostgreSQL's client.")
    given = connection.settings_dict
    names = {"PGHOST": "HOST", "PGPORT": "PORT", "PGUSER": "USER", "PGPASSWORD": "PASSWORD"}
    login = {variable: str(given[key]) for variable, key in names.items() if given[key]}
    login |= {f"PG{k.upper()}": str(v) for k, v in given["OPTIONS"].items() if k.startswith("ssl")}
    command = [program, f"--dbname={given['NAME']}", *arguments]
    ended = subprocess.run(command, env=os.environ | login, capture_output=True, text=True)
    if ended.returncode:
        raise CommandFailed(ended.stderr.strip(), FAILED)


def rotate_key() -> str:
    migrate()
    from apps.operations.rotation import Unreadable, relock_everything

    try:
        if len(config().variables.encryption_keys) == 1:
            relock_everything()  # After a restore, this names the secrets whose key is lost.
            raise CommandFailed(
                "This process knows only one key. Set CHAOSSTUDIO_ENCRYPTION_KEYS to NEW,OLD first."
            )
        if config().variables.encryption_keys:
            count = relock_everything()
            return f"{count:,} secrets now use the first key. The others can be removed."
        with locking_the_data_folder():
            new = new_encryption_key()
            # Both keys are kept until the end, so that being cut off loses nothing.
            config().store_encryption_keys([new, *config().encryption_keys])
            config.cache_clear()
            count = relock_everything()
            config().store_encryption_keys([new])
    except (Unreadable, JournalDown) as error:
        raise CommandFailed(str(error), FAILED) from None
    return f"{count:,} secrets now use a new key. Back up {config().home / 'secrets.json'} again."


def workspaces() -> list["Workspace"]:
    migrate()
    from apps.workspaces.models import Workspace

    return list(Workspace.objects.filter(deleted_at=None).order_by("created_at"))


def _workspace(pk: UUID) -> "Workspace":
    if found := next((workspace for workspace in workspaces() if workspace.pk == pk), None):
        return found
    raise CommandFailed(f"No workspace has the id {pk}. `chaosstudio workspace list` shows them.")


def set_limits(pk: UUID, assignments: Sequence[str]) -> dict[str, object]:
    workspace, pairs = _workspace(pk), [text.partition("=") for text in assignments]
    from apps.workspaces.members import set_own_limits

    given = {name.strip().lower(): value.strip() for name, _, value in pairs}
    for name in given.keys() - set(PER_WORKSPACE):
        raise CommandFailed(
            f"'{name}' is not set per workspace. {did_you_mean(name, PER_WORKSPACE)}"
        )
    try:
        wanted = {name: value for name, value in (workspace.own_limits | given).items() if value}
        limits = parse(Limits, wanted).model_dump(include=set(wanted))
    except Invalid as problem:
        raise CommandFailed(str(problem)) from None
    if given:
        set_own_limits(workspace=workspace, limits=limits)
    return workspace.limits.model_dump(include=set(PER_WORKSPACE))


def delete_workspace(pk: UUID) -> None:
    workspace = _workspace(pk)
    from apps.operations import deletion

    deletion.delete_workspace(workspace=workspace)
