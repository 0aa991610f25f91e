"""Showing a command's expected errors as one line."""

import errno
from typing import Any

import typer
from typer.core import TyperGroup

from chaosstudio.cli.errors import BAD_USAGE, INTERRUPTED, NO_VERDICT, CommandFailed


class PlainErrors(TyperGroup):
    """A group of commands whose expected errors are one line and an exit code."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            typer.echo("Cancelled.", err=True)
            raise typer.Exit(INTERRUPTED) from None
        except typer.Exit:
            raise
        except Exception as error:
            from chaosstudio.config import BadSetting
            from chaosstudio.data.wording import printable

            if isinstance(error, BadSetting | CommandFailed):
                message, code = str(error), getattr(error, "exit_code", BAD_USAGE)
            elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                place = f" for {error.filename}" if error.filename else ""
                message, code = f"There is no room on the disk{place}. Free some space.", NO_VERDICT
            else:
                raise
            typer.echo(f"Error: {printable(message)}", err=True)
            raise typer.Exit(code) from None
