"""The journal in Redis, for any number of proxies. Each step that writes is one script."""

import asyncio
import json
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.resources import files
from typing import Any

import hiredis
import redis
import redis.asyncio

from chaosstudio.data.base_models import unpack, versioned
from chaosstudio.data.jsondata import load_json
from chaosstudio.journal.interface import (
    MEMO,
    READ_BYTES,
    Entry,
    EntryKind,
    Journal,
    JournalDown,
    Step,
)
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.presence import Clock, Presence
from chaosstudio.journal.redis_connections import AsyncConnection, async_pool_options, pool_options
from chaosstudio.net.secrets import Vault, digest

TIMEOUT_S = 5
RETRY_FOR_S = 10
"""A call waits this long for Redis to restart. Refusing it would be a fault of our own."""
WRITER_TTL_S = 3600
"""As in apply.lua."""
_SCRIPTS = {
    name: (files(__package__) / "lua" / f"{name}.lua").read_text()
    for name in ("apply", "close", "read", "delete", "secret")
}
_KINDS = {kind.value: kind for kind in EntryKind}


class RedisJournal(Journal):
    def __init__(self, url: str, vault: Vault) -> None:
        super().__init__()
        self._url, self._vault = url, vault
        self._redis: Any = redis.Redis.from_pool(
            redis.ConnectionPool(**pool_options(url, TIMEOUT_S))
        )
        self._scripts = {name: self._redis.register_script(lua) for name, lua in _SCRIPTS.items()}
        self._writer_id, self._batches = uuid.uuid4().hex, 0
        self._writes_taken = self._writes_lost = 0
        self._down_since: float | None = None

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            yield self._redis
        except redis.RedisError as error:
            raise JournalDown(str(error)) from error

    def _script(self, name: str, *arguments: Any) -> Any:
        with self._connected():
            return self._scripts[name](args=arguments)

    def server_facts(self) -> dict[str, Any]:
        with self._connected() as db:
            return dict(db.info())

    def publish(self, plan: RunPlan, token: str) -> None:
        run_id, scenario = plan.run_id, "" if plan.standing else plan.scenario_id
        fields = {
            "open": 1,
            "calls": 0,
            "bytes": 0,
            "expires_at": plan.expires_at,
            "workspace": plan.workspace_id,
            "scenario": scenario,
            "token": digest(token),
            "max_calls": plan.limits.max_calls_per_run,
            "max_bytes": plan.limits.max_bytes_per_run,
        }
        with self._connected() as db, db.pipeline() as steps:
            steps.getset(f"chaos:token:{digest(token)}", run_id)
            steps.hset(f"chaos:run:{run_id}", mapping=fields)
            steps.hset(f"chaos:secrets:{run_id}", "plan", self._vault.lock(versioned(plan)))
            steps.zadd("chaos:expiry", {run_id: plan.expires_at})
            if scenario:
                steps.zadd(f"chaos:open:{scenario}", {run_id: plan.expires_at})
            earlier, *_ = steps.execute()
        if earlier not in (None, run_id.encode()):
            self.withdraw(earlier.decode())

    def seal(self, run_id: str) -> bool:
        return bool(self._script("close", run_id, "seal"))

    def withdraw(self, plan_id: str) -> None:
        self._script("close", plan_id, "forget")

    def credentials(self, run_id: str) -> list[str]:
        with self._connected() as db:
            kept = db.hgetall(f"chaos:secrets:{run_id}")
        plan = kept.pop(b"plan", None)
        shared = (locked for name, locked in kept.items() if not name.startswith(MEMO.encode()))
        seen = [item for locked in shared for item in json.loads(self._vault.unlock(locked))]
        return [*seen, *(unpack(RunPlan, self._vault.unlock(plan)).secrets if plan else ())]

    def call_count(self, run_id: str) -> int:
        with self._connected() as db:
            return int(db.hget(f"chaos:run:{run_id}", "calls") or 0)

    def read(self, limit: int) -> list[Entry]:
        found, entries = iter(self._script("read", limit, READ_BYTES)), []
        for place, head, payload in zip(found, found, found, strict=True):
            run_id, kind, seq = head.decode().split()
            entries.append(Entry(place.decode(), run_id, _KINDS[kind], int(seq), payload))
        return entries

    def delete(self, entries: Sequence[Entry]) -> None:
        last_ids = dict(entry.id.split() for entry in entries)
        self._script("delete", *(part for pair in last_ids.items() for part in pair))

    def backlog(self) -> int:
        with self._connected() as db:
            return sum(db.xlen(stream) for stream in db.smembers("chaos:waiting"))

    def knows(self, plan_id: str) -> bool:
        with self._connected() as db:
            return bool(db.exists(f"chaos:run:{plan_id}"))

    def relock(self) -> None:
        with self._connected() as db:
            for key in db.scan_iter("chaos:secrets:*"):
                for name, locked in db.hgetall(key).items():
                    self._script(
                        "secret", key.rpartition(b":")[2], name, self._vault.relock(locked)
                    )

    def prune(self, expired_before: float) -> None:
        with self._connected() as db:
            for run_id in db.zrangebyscore("chaos:expiry", "-inf", expired_before, 0, 1000):
                self.withdraw(run_id.decode())
            if gone := db.zrangebyscore("chaos:seen", "-inf", expired_before, 0, 1000):
                db.pipeline().zrem("chaos:seen", *gone).hdel("chaos:presences", *gone).execute()

    def clock(self) -> Clock:
        with self._connected() as db, db.pipeline(transaction=False) as steps:
            last_seal, (seconds, microseconds) = steps.get("chaos:last-seal").time().execute()
        return Clock(seconds + microseconds / 1e6, float(last_seal or 0))

    def store_presence(self, presence: Presence) -> None:
        with self._connected() as db, db.pipeline() as steps:
            steps.hset("chaos:presences", presence.id, versioned(presence))
            steps.zadd("chaos:seen", {presence.id: presence.seen})
            steps.execute()

    def presences(self, seen_since: float) -> list[Presence]:
        with self._connected() as db:
            ids = db.zrangebyscore("chaos:seen", seen_since, "+inf")
            reports = db.hmget("chaos:presences", ids) if ids else []
        return [unpack(Presence, report) for report in reports if report]

    def has_lost_writes(self) -> bool:
        """Compare our count of batches with Redis's, which a failover or power cut sets back."""
        taken, memory = self._writes_taken, f"chaos:writer:{self._writer_id}"
        with self._connected() as db, db.pipeline() as steps:
            kept, _ = steps.hget(memory, "writes").expire(memory, WRITER_TTL_S).execute()
        known, self._writes_lost = self._writes_lost, max(taken - int(kept or 0), self._writes_lost)
        return self._writes_lost > known

    async def _run_id_of(self, token: str) -> str | None:
        run_id = await self._with_retries(lambda: self._async.get(f"chaos:token:{digest(token)}"))
        return run_id.decode() if run_id else None

    async def _load_secret(self, run_id: str, name: str) -> bytes | None:
        locked = await self._with_retries(lambda: self._async.hget(f"chaos:secrets:{run_id}", name))
        return self._vault.unlock(locked) if locked else None

    async def open_runs(self, scenario_id: str) -> list[str]:
        key = f"chaos:open:{scenario_id}"
        found = await self._with_retries(
            lambda: self._async.zrangebyscore(key, time.time(), "+inf")
        )
        return [run_id.decode() for run_id in found]

    async def share_secrets(self, run_id: str, credentials: Iterable[str]) -> None:
        await self._store_secret(run_id, uuid.uuid4().hex, json.dumps([*credentials]).encode())

    async def remember(self, run_id: str, key: str, value: bytes) -> None:
        await self._store_secret(run_id, MEMO + key, value)

    async def _store_secret(self, run_id: str, name: str, secret: bytes) -> None:
        arguments = (run_id, name, self._vault.lock(secret))
        await self._with_retries(lambda: self._async.eval(_SCRIPTS["secret"], 0, *arguments))

    async def _apply(self, steps: Sequence[Step]) -> list[list[int]]:
        self._batches += 1
        arguments = [self._writer_id, self._batches, time.time(), *(v for s in steps for v in s)]
        results: list[list[int]] = load_json(
            await self._with_retries(lambda: self._send_batch(arguments))
        )
        self._writes_taken += any(step.kind != "open" for step in steps)
        return results

    async def _send_batch(self, arguments: Sequence[Any]) -> Any:
        try:
            return await self._ask("EVALSHA", self._scripts["apply"].sha, 0, *arguments)
        except redis.exceptions.NoScriptError:
            return await self._ask("EVAL", _SCRIPTS["apply"], 0, *arguments)

    async def _ask(self, *command: Any) -> Any:
        """Send a batch on its own connection, since the pool costs more than the round trip."""
        connection = self._batch_connection
        try:
            async with asyncio.timeout(TIMEOUT_S):
                await connection.connect()
                await connection.send_packed_command(hiredis.pack_command(command), False)
                return await connection.read_response()
        except TimeoutError:
            raise redis.TimeoutError("Redis gave no answer.") from None

    async def _with_retries(self, ask: Callable[[], Awaitable[Any]]) -> Any:
        """Repeat a command, which must be safe to repeat, until Redis answers or time is up."""
        while True:
            try:
                answer = await ask()
            except (redis.ConnectionError, redis.TimeoutError) as error:
                self._down_since = self._down_since or time.monotonic()
                if time.monotonic() - self._down_since > RETRY_FOR_S:
                    raise JournalDown(str(error)) from error
                await asyncio.sleep(0.05)
            except redis.RedisError as error:
                raise JournalDown(str(error)) from error
            else:
                self._down_since = None
                return answer

    @cached_property
    def _async(self) -> Any:
        options = {"max_connections": 8, **async_pool_options(self._url, TIMEOUT_S)}
        return redis.asyncio.Redis.from_pool(redis.asyncio.BlockingConnectionPool(**options))

    @cached_property
    def _batch_connection(self) -> AsyncConnection:
        connection: AsyncConnection = self._async.connection_pool.make_connection()
        connection.socket_timeout = None  # It would start a task for each write.
        return connection
