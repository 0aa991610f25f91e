import errno
from collections.abc import Iterator
from contextlib import contextmanager

import typer

FAILED, BAD_USAGE, NO_VERDICT, INTERRUPTED = 1, 2, 3, 130


class CommandFailed(Exception):
    """An error that is shown as one plain line, with no traceback."""

    def __init__(self, message: str, exit_code: int = BAD_USAGE) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@contextmanager
def plain_errors() -> Iterator[None]:
    from chaosstudio.config import BadSetting
    from chaosstudio.data.wording import printable

    try:
        yield
    except (BadSetting, CommandFailed) as error:
        typer.echo(f"Error: {printable(str(error))}", err=True)
        raise typer.Exit(getattr(error, "exit_code", 2)) from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        place = f" for {printable(str(error.filename))}" if error.filename else ""
        typer.echo(f"Error: There is no room on the disk{place}. Free some space.", err=True)
        raise typer.Exit(NO_VERDICT) from None
    except KeyboardInterrupt:
        typer.echo("Cancelled.", err=True)
        raise typer.Exit(INTERRUPTED) from None
