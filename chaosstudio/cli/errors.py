class CommandFailed(Exception):
    """Shown as one plain line, with no traceback."""

    def __init__(self, message: str, exit_code: int = 2) -> None:
        super().__init__(message)
        self.exit_code = exit_code
