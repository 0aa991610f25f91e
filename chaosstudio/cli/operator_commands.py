"""The commands and options of whoever runs an installation."""

from pathlib import Path
from typing import Annotated
from uuid import UUID

import typer

commands = typer.Typer()
workspaces = typer.Typer(help="Workspaces, for an operator.", no_args_is_help=True)
commands.add_typer(workspaces, name="workspace")


@commands.command()
def backup(file: Path) -> None:
    """Copy the database to a file, while the studio runs."""
    from chaosstudio.cli import maintenance

    maintenance.back_up(file)
    typer.echo(f"Wrote {file}. It holds no encryption key, so keep those apart.")


@commands.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Fill an empty database from a backup."""
    from chaosstudio.cli import maintenance

    maintenance.restore(file)


@commands.command()
def rotate_key() -> None:
    """Encrypt every stored secret again, with a new key."""
    from chaosstudio.cli import maintenance

    typer.echo(maintenance.rotate_key())


@workspaces.command("list")
def list_workspaces() -> None:
    """Print each workspace's id and name."""
    from chaosstudio.cli import maintenance
    from chaosstudio.data.wording import printable

    for workspace in maintenance.workspaces():
        typer.echo(f"{workspace.pk}  {printable(workspace.name)}")


@workspaces.command()
def limits(
    workspace: UUID,
    changes: Annotated[
        list[str] | None, typer.Argument(help="NAME=VALUE, or NAME= for the installation's.")
    ] = None,
) -> None:
    """Print a workspace's limits, or change them."""
    from chaosstudio.cli import maintenance

    for name, value in maintenance.set_limits(workspace, changes or ()).items():
        typer.echo(f"{name}={value or ''}")


@workspaces.command()
def delete(
    workspace: UUID,
    yes: Annotated[bool, typer.Option("--yes", prompt="Delete all its data for good?")] = False,
) -> None:
    """Delete a workspace and everything in it."""
    from chaosstudio.cli import maintenance

    if not yes:
        raise typer.Abort
    maintenance.delete_workspace(workspace)
