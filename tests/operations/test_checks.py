"""`serve` refuses unsafe settings, and says the fix."""

from base64 import b64encode, urlsafe_b64encode

import pytest
import redis

from chaosstudio.config import Config
from chaosstudio.net.secrets import Vault, new_encryption_key
from deploy.local import SERVICES
from tests.support.processes import chaosstudio, dead_url

KEYS = {"SECRET_KEY": "s" * 32, "ENCRYPTION_KEYS": new_encryption_key()}
PUBLIC = {"PUBLIC_URL": "https://studio.example", "PROXY_URL": "https://proxy.example"}


def refusal(*arguments, **settings):
    ended = chaosstudio("serve", *arguments, **settings)
    assert ended.returncode == 2, ended.stderr
    return ended.stderr


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"SECRET_KEY": ""}, "Set CHAOSSTUDIO_SECRET_KEY"),
        ({"SECRET_KEY": "changeme"}, "32 characters or more"),
        ({"ENCRYPTION_KEYS": ""}, "Set CHAOSSTUDIO_ENCRYPTION_KEYS"),
        ({"DATABASE_URL": "postgresql://127.0.0.1/x"}, "Set both"),
        ({"PUBLIC_URL": "http://studio.example"}, "Use https"),
        ({**PUBLIC, "SIGNUP": "true", "EGRESS_ALLOW": "10.0.0.0/8"}, "CHAOSSTUDIO_SIGNUP=false"),
        ({"REDIS_URL": "redis://127.0.0.1?ssl_ca_certs=ca.pem"}, "need a rediss:// URL"),
        ({}, "Run `chaosstudio manage migrate`"),
    ],
)
def test_an_unsafe_setting_is_refused_with_its_fix(tmp_path, settings, fix):
    assert fix in refusal("beat", **{"HOME": tmp_path, **KEYS, **settings})


def test_a_key_is_the_same_in_either_base64_alphabet():
    raw = b"\xfb\xff" * 16
    as_openssl_prints_it, url_safe = b64encode(raw).decode(), urlsafe_b64encode(raw).decode()
    vault = Config.read({"CHAOSSTUDIO_ENCRYPTION_KEYS": as_openssl_prints_it}).vault

    assert {"+", "/"} <= set(as_openssl_prints_it)
    assert vault.unlock(Vault([url_safe]).lock(b"secret")) == b"secret"


def test_a_redis_that_cannot_be_reached_is_named_without_its_password(tmp_path):
    with dead_url() as url:
        printed = refusal(
            "proxy", HOME=tmp_path, REDIS_URL=url.replace("http://", "redis://:hunter22@"), **KEYS
        )

    assert "Check CHAOSSTUDIO_REDIS_URL" in printed
    assert "hunter22" not in printed


@pytest.mark.cluster_only
def test_a_redis_that_evicts_is_refused(studio):
    server = redis.Redis.from_url(studio.settings["REDIS_URL"])
    server.config_set("maxmemory-policy", "allkeys-lru")
    try:
        assert "--maxmemory-policy noeviction" in refusal("beat", **studio.settings)
    finally:
        server.config_set("maxmemory-policy", "noeviction")


@pytest.mark.cluster_only
@pytest.mark.parametrize("store", ["postgres", "redis"])
def test_the_studios_own_stores_are_never_a_target(studio, api, store):
    body = {"name": "x", "targets": [{"name": "shop", "url": studio.url_of(store)}]}

    assert "own" in api.refusal(400, "POST", "/scenarios", body)["message"]


@pytest.mark.parametrize("name", SERVICES)
def test_a_compose_service_has_a_health_check_and_no_default_secret(name):
    service = SERVICES[name]
    secrets = [
        value
        for variable, value in service.get("environment", {}).items()
        if any(word in variable for word in ("KEY", "PASSWORD", "AUTH", "DATABASE", "REDIS"))
    ]

    assert "healthcheck" in service or name == "migrate"
    assert all(":?" in value for value in secrets)
    assert not name.startswith("proxy") or "DATABASE_URL" not in str(service)
