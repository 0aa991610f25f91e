"""Faults that let a credential or a session expire, and then hit every request that carries it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl

from chaosstudio.credentials.names import holds_a_credential, is_credential_header, words_of
from chaosstudio.credentials.search import credentials_in_query, secrets_in
from chaosstudio.domain.events import Access
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.operations.names import words_in
from chaosstudio.domain.scenario import Target
from chaosstudio.faults.chain import FaultChain, Firing
from chaosstudio.protocols.base import ProtocolAdapter
from chaosstudio.proxy.access_history import AccessHistory, Uses
from chaosstudio.proxy.exchange import Call, Exchange

_SIGN_IN_WORDS = frozenset(
    {"auth", "authenticate", "login", "oauth", "oauth2", "refresh", "signin", "token"}
)
_PER_CALL_WORDS = frozenset({"nonce", "request", "sig", "signature"})
_QUERY_CREDENTIALS = ("access_token", "api_key")
_MAY_BE_AN_ID = "?key"


class Carried(NamedTuple):
    """A request's credentials or its session, or why it has none that the agent could replace."""

    by_name: Mapping[str, tuple[str, ...]] = {}
    """The secrets of each header, and of each query parameter, whose name then starts with "?"."""
    why_none: str = ""

    @property
    def values(self) -> tuple[str, ...]:
        return tuple(sorted({value for values in self.by_name.values() for value in values}))


class Renewable(NamedTuple):
    access: tuple[Access, ...] = ()
    """What the request carries that is not known to be fixed."""
    is_shown: bool = False
    """Whether the run shows that the agent can get another credential."""


def credential_of(adapter: ProtocolAdapter, target: Target) -> Carried:
    """Return the credentials that the agent itself has put in a request's headers and query."""
    request = adapter.request
    if any(map(_is_a_credential, target.headers or ())):
        return Carried(why_none="The proxy adds the target's credential, so no agent can renew it.")
    if adapter.calls_are_paths and _SIGN_IN_WORDS.intersection(words_in(request.path)):
        return Carried(why_none="The call signs in, which is how the agent gets a credential.")
    found = {
        name.lower(): tuple(sorted(set(filter(None, secrets_in([(name, value)])))))
        for name, value in request.headers.items()
        if _is_a_credential(name)
    }
    for name, value in parse_qsl(request.query) if request.query else ():
        if name in _QUERY_CREDENTIALS or any(credentials_in_query({name: value})):
            found[f"?{name.lower()}"] = (value,)
    found = {name: values for name, values in found.items() if values}
    lasting = {name: values for name, values in found.items() if not _is_per_call(name)}
    if found:
        return Carried(lasting or found)
    return Carried(why_none="The call carries no credential that could expire.")


def _is_per_call(name: str) -> bool:
    """Whether it names a signature or a request's id, whose change renews nothing."""
    return not _PER_CALL_WORDS.isdisjoint(words_of(name.removeprefix("?")))


def names_to_expire(carried: Carried, uses: Mapping[str, Uses]) -> list[str]:
    """Return the names of the values that expire: those that the agent keeps from call to call.

    If no earlier request shows which those are, `Authorization` is taken for the credential.
    """
    names = sorted(carried.by_name)
    if any(one.was_repeated for one in uses.values()):
        names = [name for name in names if not uses[name].is_per_call]
    elif "authorization" in names:
        return ["authorization"]
    return [name for name in names if name != _MAY_BE_AN_ID] or names


@lru_cache(maxsize=1024)
def _is_a_credential(header: str) -> bool:
    """Whether a header holds one. Cookies do not count: most of them sign nobody in.

    Nor does a guard against CSRF or a copy of an argument, which would pass for a renewal.
    """
    name = header.lower()
    is_other = name.startswith(("proxy-", "x-chaos-", "cookie", "mcp-param-"))
    is_other = is_other or "csrf" in name or "xsrf" in name
    return is_credential_header(header) and holds_a_credential(header) and not is_other


def session_of(adapter: ProtocolAdapter, *, is_on_stdio: bool) -> Carried:
    if is_on_stdio:
        return Carried(
            why_none="On stdio a session lasts as long as its process: use server_crash."
        )
    if not adapter.session:
        return Carried(why_none="The call is in no session that could expire.")
    return Carried({"session": (adapter.session,)})


def _carried(exchange: Exchange) -> dict[Access, Carried]:
    adapter, route = exchange.adapter, exchange.route
    return {
        Access.CREDENTIAL: credential_of(adapter, route.target),
        Access.SESSION: session_of(adapter, is_on_stdio=route.path is None),
    }


async def renewable_in(exchange: Exchange) -> Renewable:
    """Return what a base run's request carries that the agent might obtain again.

    A credential from the environment or the experiment file is taken to be a fixed one. That the
    agent can get another is shown if a reply issued it, or if it replaced one that had been in use.
    """
    run, target = exchange.route.run, exchange.route.target
    if run.plan.injections or target.kind in MODEL_KINDS:
        return Renewable()
    carried = _carried(exchange)
    access = (Access.SESSION,) if carried[Access.SESSION].by_name else ()
    own = {
        name: values
        for name, values in carried[Access.CREDENTIAL].by_name.items()
        if set(values).isdisjoint(run.plan.secrets)
    }
    if not own:
        return Renewable(access)
    history = AccessHistory(run)
    if await history.was_issued(Carried(own).values):
        return Renewable((Access.CREDENTIAL, *access), is_shown=True)
    certain = [name for name in own if name != _MAY_BE_AN_ID and not _is_per_call(name)]
    if not certain or len(own) < len(carried[Access.CREDENTIAL].by_name):
        return Renewable(access)
    uses = await history.note_use(target.name, exchange.route.caller, own)
    is_shown = any(uses[name].was_replaced for name in certain)
    return Renewable((Access.CREDENTIAL, *access), is_shown)


async def apply_expiry(exchange: Exchange, calls: list[Call]) -> Firing | None:
    """Return the earlier expiry that hits this request, or note that one of its calls is one."""
    history, target = AccessHistory(exchange.route.run), exchange.route.target.name
    carried, earlier = _carried(exchange), None
    for access, (by_name, _) in carried.items():
        if by_name and not earlier:
            earlier = await history.expiry_of(target, access, by_name)
    credentials, uses = carried[Access.CREDENTIAL].by_name, {}
    if len(credentials) > 1 and not earlier:
        uses = await history.note_use(target, exchange.route.caller, credentials)
    for call in calls:
        firings = [earlier] if earlier else []
        for firing in call.decision.reply_faults.firings:
            if not (expires := firing.fault.expires):
                firings.append(firing)
            elif reason := exchange.adapter.why_no_faults or carried[expires].why_none:
                call.effects += (firing.skipped(reason),)
            elif not earlier and await history.may_expire(target, firing):
                firings.append(firing)
        faults = FaultChain(firings)
        call.decision = call.decision._replace(reply_faults=faults)
        if not earlier and (new := faults.expiry) and new.fault.expires:
            held = carried[new.fault.expires]
            expired = {name: held.by_name[name] for name in names_to_expire(held, uses)}
            await history.record_expiry(target, new, expired)
    return earlier
