"""Faults that let a credential or a session expire, and then hit every request that carries it."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl

from chaosstudio.credentials.names import holds_a_credential, is_credential_header
from chaosstudio.credentials.search import credentials_in_query, secrets_in
from chaosstudio.domain.events import Access
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.operations.names import words_in
from chaosstudio.domain.scenario import Target
from chaosstudio.faults.chain import FaultChain, Firing
from chaosstudio.protocols.base import ProtocolAdapter
from chaosstudio.proxy.exchange import Call, Exchange
from chaosstudio.proxy.run_state import RunState

_SIGN_IN_WORDS = frozenset(
    {"auth", "authenticate", "login", "oauth", "oauth2", "refresh", "signin", "token"}
)


class Carried(NamedTuple):
    """A request's credentials or its session, or why it has none that the agent could replace."""

    values: tuple[str, ...] = ()
    why_none: str = ""


def credential_of(adapter: ProtocolAdapter, target: Target) -> Carried:
    """Return the credentials that the agent itself has put in a request's headers and query."""
    request = adapter.request
    if any(map(_is_a_credential, target.headers or ())):
        return Carried(why_none="The proxy adds the target's credential, so no agent can renew it.")
    if adapter.calls_are_paths and _SIGN_IN_WORDS.intersection(words_in(request.path)):
        return Carried(why_none="The call signs in, which is how the agent gets a credential.")
    values = {*secrets_in(pair for pair in request.headers.items() if _is_a_credential(pair[0]))}
    if request.query:
        query = dict(parse_qsl(request.query))
        values.update(credentials_in_query(query))
        values.update(value for name, value in query.items() if name in ("access_token", "api_key"))
    if found := tuple(sorted(filter(None, values))):
        return Carried(found)
    return Carried(why_none="The call carries no credential that could expire.")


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
    return Carried((adapter.session,))


def _carried(exchange: Exchange) -> dict[Access, Carried]:
    adapter, route = exchange.adapter, exchange.route
    return {
        Access.CREDENTIAL: credential_of(adapter, route.target),
        Access.SESSION: session_of(adapter, is_on_stdio=route.path is None),
    }


def renewable_in(exchange: Exchange) -> tuple[Access, ...]:
    """Return what a base run's request carries that the agent could obtain again.

    A credential from the environment or the experiment file is taken to be a fixed one.
    """
    plan = exchange.route.run.plan
    if plan.injections or exchange.route.target.kind in MODEL_KINDS:
        return ()
    carried = _carried(exchange).items()
    return tuple(
        access for access, (values, _) in carried if values and set(values).isdisjoint(plan.secrets)
    )


async def apply_expiry(exchange: Exchange, calls: list[Call]) -> Firing | None:
    """Return the earlier expiry that hits this request, or note that one of its calls is one."""
    state, target = RunState(exchange.route.run), exchange.route.target.name
    carried, earlier = _carried(exchange), None
    for access, (values, _) in carried.items():
        if values and not earlier:
            earlier = await state.expiry_of(target, access, values)
    for call in calls:
        firings = [earlier] if earlier else []
        for firing in call.decision.reply_faults.firings:
            if not (expires := firing.fault.expires):
                firings.append(firing)
            elif reason := exchange.adapter.why_no_faults or carried[expires].why_none:
                call.effects += (firing.skipped(reason),)
            elif not earlier and await state.may_expire(target, firing):
                firings.append(firing)
        faults = FaultChain(firings)
        call.decision = call.decision._replace(reply_faults=faults)
        if not earlier and (new := faults.expiry) and new.fault.expires:
            await state.record_expiry(target, new, carried[new.fault.expires].values)
    return earlier
