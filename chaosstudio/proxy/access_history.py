"""The credentials and sessions that a run has seen issued, used or expired, as keyed digests."""

import hmac
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from chaosstudio.domain.events import Access
from chaosstudio.faults.chain import Firing
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.run_state import RunState

MAX_ISSUED, MAX_USERS, MAX_NAME_SETS = 200, 200, 20

ByName = Mapping[str, Sequence[str]]


class Uses(NamedTuple):
    """What one header or query parameter has held so far."""

    latest: str
    was_repeated: bool = False
    """Two requests in a row had the same value."""
    has_changed: bool = False

    @property
    def is_per_call(self) -> bool:
        return self.has_changed and not self.was_repeated

    @property
    def was_replaced(self) -> bool:
        return self.has_changed and self.was_repeated


class AccessHistory:
    def __init__(self, run: OpenRun) -> None:
        self._run, self._state = run, RunState(run)

    async def note_issued(self, secrets: Iterable[str]) -> None:
        """In a base run, keep that a reply has handed these out."""
        if self._run.plan.injections or self._run.plan.standing:
            return
        for secret in islice(secrets, MAX_ISSUED):
            if not await self._state.has_room("issued", MAX_ISSUED):
                return
            await self._state.remember(f"issued:{self._digest(secret)}", True)

    async def was_issued(self, secrets: Iterable[str]) -> bool:
        for secret in secrets:
            if await self._state.recall(f"issued:{self._digest(secret)}"):
                return True
        return False

    async def note_use(self, target: str, caller: str, sent: ByName) -> dict[str, Uses]:
        """Keep the credentials of an agent's request. Return the history of each, by name."""
        key = f"uses:{self._digest(target, caller)}"
        kept, uses = await self._state.recall(key) or {}, {}
        for name, values in sent.items():
            now, before = self._digest(*values), Uses(*kept.get(name, [""]))
            is_same = now == before.latest
            has_changed = before.has_changed or (name in kept and not is_same)
            uses[name] = Uses(now, before.was_repeated or is_same, has_changed)
        if kept or await self._state.has_room("credential_users", MAX_USERS):
            await self._state.remember(key, uses)
        return uses

    async def may_expire(self, target: str, firing: Firing) -> bool:
        """Whether an expiry takes effect. With no `times` it does once, so that renewing helps."""
        injection = firing.moment.injection
        is_limited = self._run.plan.injections[injection].trigger.times is not None
        return is_limited or await self._state.has_room(f"expiries:{injection}:{target}", 1)

    async def record_expiry(self, target: str, firing: Firing, expired: ByName) -> None:
        """Keep that requests with all of these values are refused from now on."""
        access, names = firing.fault.expires, sorted(expired)
        key = self._expiry_key(target, access, expired, names)
        await self._state.remember(key, firing.moment.injection)
        known = await self._state.recall(f"expired_names:{access}:{target}") or []
        if names not in known:
            latest = [names, *known][:MAX_NAME_SETS]
            await self._state.remember(f"expired_names:{access}:{target}", latest)

    async def expiry_of(self, target: str, access: Access, sent: ByName) -> Firing | None:
        """Return the fault that has let this credential or session expire, if one has."""
        for names in await self._state.recall(f"expired_names:{access}:{target}") or ():
            injection = await self._state.recall(self._expiry_key(target, access, sent, names))
            if injection is not None:
                return self._state.lasting_firing(injection)
        return None

    def _expiry_key(
        self, target: str, access: Access | None, sent: ByName, names: Sequence[str]
    ) -> str:
        return f"expired:{self._digest(target, access, *(sent.get(name) for name in names))}"

    def _digest(self, *parts: object) -> str:
        key = self._run.plan.mask_key or self._run.token
        return hmac.digest(key.encode(), ascii(parts).encode(), "sha256").hex()
