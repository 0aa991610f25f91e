import errno
from typing import Any

import typer
from typer.core import TyperGroup

FAILED, BAD_USAGE, NO_VERDICT, INTERRUPTED = 1, 2, 3, 130


class CommandFailed(Exception):
    """An error that is shown as one plain line, with no traceback."""

    def __init__(self, message: str, exit_code: int = BAD_USAGE) -> None:
        super().__init__(message)
        self.exit_code = exit_code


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
