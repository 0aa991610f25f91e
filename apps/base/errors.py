"""The errors with which a service refuses a request. Each message says what to do next."""

JOURNAL_IS_DOWN = "The journal is down, and nothing was changed."


class Refused(Exception):
    status = 400
    code = "invalid"
    headers: dict[str, str] | None = None


class Malformed(Refused):
    code = "malformed_json"


class Forbidden(Refused):
    status = 403
    code = "forbidden"


class NotFound(Refused):
    status = 404
    code = "not_found"


class Conflict(Refused):
    status = 409
    code = "conflict"


class TooMany(Refused):
    status = 429
    code = "too_many"

    def __init__(self, message: str, retry_after_s: int) -> None:
        super().__init__(message)
        self.headers = {"Retry-After": str(retry_after_s)}


class TooLarge(Refused):
    status = 413
    code = "too_large"
