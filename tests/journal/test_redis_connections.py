"""Every user of Redis checks its certificate alike, and follows a failover."""

import asyncio
import time

import kombu
import pytest
from django.core.cache.backends.redis import RedisCache

from chaosstudio.journal.redis import RedisJournal
from chaosstudio.journal.redis_connections import CachePool
from chaosstudio.net.secrets import Vault, new_encryption_key
from chaosstudio.proxy.server import Heartbeat
from tests.support.redis_pair import redis_pair

VAULT = Vault([new_encryption_key()])


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with redis_pair(tmp_path_factory.mktemp("redis")) as pair:
        yield pair


@pytest.fixture
def writer(monkeypatch):
    """Makes a function that writes to Redis as one of its users does, on lasting connections."""
    monkeypatch.setattr("chaosstudio.journal.redis.RETRY_FOR_S", 0)

    def make(user, url):
        journal = RedisJournal(url, VAULT)
        cache = RedisCache(url, {"OPTIONS": {"pool_class": CachePool, "socket_timeout": 5}})
        broker = kombu.Connection(
            transport="chaosstudio.redis_broker:Transport",
            transport_options={"url": url, "max_retries": 0},
        )
        return {
            "studio": lambda: journal.report_alive("web"),
            "proxy's batches": lambda: runner.run(journal.count("run", "calls")),
            "proxy's pool": lambda: runner.run(journal.remember("run", "key", b"value")),
            "counters": lambda: cache.set("key", 1),
            "broker": lambda: broker.Producer().publish("wake up", routing_key="tasks"),
        }[user]

    with asyncio.Runner() as runner:
        yield make


USERS = ["studio", "proxy's batches", "proxy's pool", "counters", "broker"]


@pytest.mark.parametrize("user", USERS)
def test_a_certificate_must_be_trusted_and_for_the_host(nodes, writer, user):
    writer(user, nodes.url)()

    other_name = nodes.url.replace("127.0.0.1", "localhost")
    for url in (nodes.bare_url, f"{nodes.bare_url}?ssl_cert_reqs=none", other_name):
        with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
            writer(user, url)()


@pytest.mark.parametrize("user", ["studio", "proxy's batches", "counters", "broker"])
def test_the_first_write_after_a_failover_reaches_the_new_primary(
    tmp_path, writer, user, monkeypatch
):
    monkeypatch.setattr("chaosstudio.journal.redis.RETRY_FOR_S", 10)
    with redis_pair(tmp_path) as nodes:
        write = writer(user, nodes.url)
        write()
        nodes.fail_over()
        nodes.primary.flushall()

        write()

        assert nodes.primary.keys()


@pytest.mark.parametrize("loses_a_write", [False, True])
def test_a_failover_is_an_outage_only_if_it_loses_a_write(tmp_path, loses_a_write):
    with redis_pair(tmp_path) as nodes, asyncio.Runner() as runner:
        heartbeat = Heartbeat(journal := RedisJournal(nodes.url, VAULT))
        runner.run(heartbeat.report())
        start = time.time()
        runner.run(journal.count("run", "calls"))
        nodes.replicate()
        nodes.replica.replicaof("NO", "ONE")
        if loses_a_write:
            runner.run(journal.count("run", "calls"))
        nodes.swap()
        nodes.replica.replicaof("127.0.0.1", nodes.plain_ports[0])
        runner.run(journal.count("run", "calls"))
        end = time.time()

        runner.run(heartbeat.report(stopped=True))

        assert bool(journal.roster(since=start).outage(start, end)) == loses_a_write
        assert not journal.has_lost_writes()
