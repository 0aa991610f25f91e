"""Django's settings, derived from the installation's own in `chaosstudio.config`."""

from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import environ

from chaosstudio.config import config

_config = config()
_public = urlsplit(_config.variables.public_url)

SECRET_KEY = _config.secret_key
DEBUG = False
ALLOWED_HOSTS = [_public.hostname, "localhost", "127.0.0.1", "[::1]"]
ROOT_URLCONF = "chaosstudio.urls"
USE_I18N = False
TIME_ZONE = "UTC"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "apps.workspaces",
    "apps.scenarios",
    "apps.profiles",
    "apps.runs",
    "apps.judging",
    "apps.comparison",
]
MIDDLEWARE = [
    "apps.base.middleware.health_check",
    "django.middleware.security.SecurityMiddleware",
    "apps.base.middleware.optional_api_slash",
    "django.middleware.common.CommonMiddleware",
]
APPEND_SLASH = False
AUTH_USER_MODEL = "workspaces.User"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

_database: dict[str, Any]
if _config.variables.database_url:
    _database = environ.Env.db_url_config(_config.variables.database_url)
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": _config.home / "studio.sqlite3",
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
        },
    }
DATABASES = {"default": {**_database, "CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_RENDERER_CLASSES": ["apps.base.rest.RecordRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "apps.base.rest.AlwaysJson",
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "apps.base.rest.handle_exception",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Chaos Studio",
    "DESCRIPTION": "Break an agent's tools on purpose, and score how it coped.",
    "VERSION": version("chaosstudio"),
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": [],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "mcp": {"level": "CRITICAL"}},
}
