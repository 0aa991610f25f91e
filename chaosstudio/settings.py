"""Django's settings, derived from the installation's own in `chaosstudio.config`."""

from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ

from chaosstudio.config import config
from chaosstudio.logs import log_settings
from chaosstudio.proxy.headers import STUDIO_COOKIE_PREFIX

_config = config()
_package = Path(__file__).parent
# A wheel has `templates` and `static` inside the package, and a checkout has them beside it.
_assets = _package if (_package / "templates").is_dir() else _package.parent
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
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "django_htmx",
    "apps.base",
    "apps.workspaces",
    "apps.scenarios",
    "apps.profiles",
    "apps.verifiers",
    "apps.runs",
    "apps.judging",
    "apps.diagnosis",
    "apps.comparison",
    "apps.experiments",
    "apps.investigate",
    "apps.monitors",
    "apps.exploration",
    "apps.registry",
    "apps.welcome",
    "apps.operations",
]
MIDDLEWARE = [
    "apps.operations.probes.probes",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "apps.base.middleware.content_security_policy",
    "apps.base.middleware.optional_slash",
    "apps.base.middleware.close_after_refusal",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]
AUTH_USER_MODEL = "workspaces.User"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

_database: dict[str, Any]
if _config.variables.database_url:
    _database = environ.Env.db_url_config(_config.variables.database_url)
    _database["OPTIONS"] = {"connect_timeout": 5, **_database.get("OPTIONS", {})}
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": _config.private_file("studio.sqlite3"),
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
        },
    }
DATABASES = {"default": {**_database, "CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}}

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["apps.base.templatetags.studio", "django.templatetags.static"],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000
# A pasted trace is refused by name at its own limit, which must therefore come first.
DATA_UPLOAD_MAX_MEMORY_SIZE = 2 * _config.limits.max_trace_bytes

SESSION_COOKIE_NAME = f"{STUDIO_COOKIE_PREFIX}session"
CSRF_COOKIE_NAME = f"{STUDIO_COOKIE_PREFIX}csrf"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
CSRF_COOKIE_HTTPONLY = True
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
CSRF_FAILURE_VIEW = "apps.base.rendering.stale_form"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
# Sign-in throttling counts in the cache, which every web process must therefore share.
CACHES: dict[str, dict[str, Any]] = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    },
    "counters": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
}
if _config.variables.redis_url:
    CACHES["counters"] = {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": _config.variables.redis_url,
        "OPTIONS": {
            "pool_class": "chaosstudio.journal.redis_connections.CachePool",
            "socket_timeout": 1,
        },
    }

AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
ACCOUNT_ADAPTER = "apps.workspaces.accounts.AccountAdapter"
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_EMAIL_VERIFICATION = "mandatory" if _config.variables.email_url else "none"
ACCOUNT_LOGIN_ON_EMAIL_CONFIRMATION = True
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_SUBJECT_PREFIX = "Chaos Studio: "
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_DEFAULT_HTTP_PROTOCOL = _public.scheme
ALLAUTH_TRUSTED_PROXY_COUNT = _config.variables.trusted_proxies

DEFAULT_FROM_EMAIL = _config.variables.email_from
EMAIL_BACKEND = "apps.base.mail.LogBackend"
EMAIL_TIMEOUT = 15
if _config.variables.email_url:
    globals().update(environ.Env.email_url_config(_config.variables.email_url))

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
    "POSTPROCESSING_HOOKS": ["apps.base.openapi.use_published_names"],
}

LOGGING = log_settings()
