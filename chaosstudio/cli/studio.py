"""Reaching the studio's database from a command."""

import fcntl
import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from filelock import FileLock

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.config import PREFIX, config
from chaosstudio.data.base_models import Invalid, Name, Spec, parse
from chaosstudio.net.egress import PRIVATE


@contextmanager
def starting_up() -> Iterator[None]:
    """Collect no garbage during the block, and never search what it made.

    Importing makes many lasting objects and little garbage.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def load_django() -> None:
    config()
    # Never the user's own project, whatever their environment says.
    os.environ["DJANGO_SETTINGS_MODULE"] = "chaosstudio.settings"
    with starting_up():
        import django

        django.setup()


def migrate() -> None:
    load_django()
    from django.core.management import call_command
    from django.db import OperationalError, connection
    from django.db.migrations.executor import MigrationExecutor

    try:
        with FileLock(config().home / "migrate.lock"):
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", verbosity=0, skip_checks=True)
    except OperationalError as error:
        raise CommandFailed(f"The database cannot be used: {error}".strip(), 1) from None
    connection.close()


@contextmanager
def locking_the_data_folder() -> Iterator[None]:
    """Hold the folder's lock during the block, also if this process turns into another program."""
    with (config().home / "up.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandFailed(
                f"A studio is running on {config().home}. Stop it, or set another {PREFIX}HOME."
            ) from None
        os.set_inheritable(file.fileno(), True)
        yield


def manage(arguments: Sequence[str]) -> None:
    load_django()
    from django.core.management import execute_from_command_line

    execute_from_command_line(["chaosstudio manage", *arguments])


class _KeyOptions(Spec):
    workspace: Name
    name: Name


def new_api_key(workspace: str, name: str) -> str:
    try:
        given = parse(_KeyOptions, {"workspace": workspace, "name": name})
    except Invalid as problem:
        raise CommandFailed(f"--{problem}") from None
    migrate()
    from apps.workspaces.keys import create_api_key
    from apps.workspaces.operator import workspace_named

    return create_api_key(workspace=workspace_named(given.workspace), name=given.name)


def remember_address(public_url: str) -> None:
    """Save the studio's URL, so that other commands can print links to it."""
    (config().home / "address").write_text(public_url)


def open_embedded() -> None:
    """Set this process up to work on the studio's data by itself, for whoever runs it."""
    remembered = config().home / "address"
    settings = {
        "EGRESS_ALLOW": ",".join(map(str, PRIVATE)),
        "OWN_PORTS": "0",
        **({"PUBLIC_URL": remembered.read_text()} if remembered.exists() else {}),
    }
    added = {PREFIX + k: v for k, v in settings.items() if not os.environ.get(PREFIX + k)}
    os.environ.update(added)
    config.cache_clear()
    config()
    for name in added:  # A studio that this process starts later works out its own.
        del os.environ[name]
    migrate()


def new_sign_in_link() -> str:
    open_embedded()
    from apps.workspaces import operator

    return operator.new_sign_in_link()
