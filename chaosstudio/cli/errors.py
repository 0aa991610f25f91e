FAILED, BAD_USAGE, NO_VERDICT, INTERRUPTED = 1, 2, 3, 130


class CommandFailed(Exception):
    """An error that is shown as one plain line, with no traceback."""

    def __init__(self, message: str, exit_code: int = BAD_USAGE) -> None:
        super().__init__(message)
        self.exit_code = exit_code
