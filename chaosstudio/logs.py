"""How every process logs. No line holds a request's path, since many paths hold a token."""

import logging
from typing import Any

from chaosstudio.config import config


def _without_the_path(record: logging.LogRecord) -> bool:
    """Log a failed request by its route. Drop those to /readyz, whose answer has the cause."""
    if request := record.__dict__.pop("request", None):
        if getattr(request, "path_info", "") == "/readyz":  # Its answer says what is down.
            return False
        match = getattr(request, "resolver_match", None)
        record.msg, record.args = "A request to /%s failed", (match.route if match else "",)
    return True


def log_settings() -> dict[str, Any]:
    given = config().variables
    formats = {
        "text": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {
            "()": "pythonjsonlogger.json.JsonFormatter",
            "fmt": ["levelname", "name", "message"],
            "rename_fields": {"levelname": "level", "name": "logger"},
            "timestamp": "time",
        },
    }
    handler = {
        "class": "logging.StreamHandler",
        "formatter": "ours",
        "filters": [_without_the_path],
    }
    own = {"level": given.log_level.upper()}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"ours": formats[given.log_format]},
        "handlers": {"stderr": handler},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "apps": own,
            "chaosstudio": own,
            "django": {"handlers": [], "level": "WARNING"},
            "django.request": {"level": "ERROR"},
            "django.security.csrf": {"level": "ERROR"},
            "mcp": {"level": "CRITICAL"},
        },
    }
