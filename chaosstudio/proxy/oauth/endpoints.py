"""The proxy's own OAuth metadata and endpoints, which lead to the target's.

An authorization server may name itself in its redirect (RFC 9207), and the client then expects the
proxy's name. So a client that registers here is registered with the proxy's callback, which checks
the real name and passes the redirect on. The authorization server never sees the run's token.
"""

import binascii
import json
import re
import secrets
from base64 import b64decode, urlsafe_b64decode
from contextlib import suppress
from urllib.parse import parse_qsl, unquote_plus, urlencode
from weakref import WeakKeyDictionary

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json, json_bytes, json_or_absent, text_at, value_at
from chaosstudio.journal.interface import RunClosed
from chaosstudio.net.secrets import digest
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.proxy.access_history import AccessHistory
from chaosstudio.proxy.addresses import EndpointPath, endpoint
from chaosstudio.proxy.headers import json_headers
from chaosstudio.proxy.http1.pool import ConnectionPool
from chaosstudio.proxy.http1.server import ClientRequest
from chaosstudio.proxy.memory import Reservation
from chaosstudio.proxy.oauth.challenges import RESOURCE_METADATA
from chaosstudio.proxy.oauth.provider import SERVER_METADATA, Answer, Provider, ask, find_provider
from chaosstudio.proxy.plans import MAX_HEADER_SECRETS, OpenRun
from chaosstudio.proxy.requests import read_body
from chaosstudio.proxy.responder import Refusal
from chaosstudio.proxy.routing import Route, Router
from chaosstudio.proxy.run_state import RunState

CALLBACK = "/oauth/callback"
PREFIXES = (RESOURCE_METADATA, SERVER_METADATA, "/oauth/")
"""Of the paths that are answered here. The rest of such a path is an endpoint's."""
MAX_SIGN_INS = 1000

_STEP = re.compile(r"/oauth/(authorize|token|register)(/r/.*)", re.DOTALL)
_LOOPBACK_PORT = re.compile(r"^(http://(?:localhost|127\.0\.0\.1|\[::1\])):\d+(?=/|$)")
_LEFT_OUT = (
    "authorization_response_iss_parameter_supported",
    "client_id_metadata_document_supported",
    "device_authorization_endpoint",
    "pushed_authorization_request_endpoint",
    "signed_metadata",
)
"""What a client must not rely on, since it would pass the proxy by."""

Pairs = list[tuple[str, str]]
_providers = WeakKeyDictionary[OpenRun, dict[str, Provider]]()
"""By target, for as long as this process keeps the run."""


async def serve_oauth(
    request: ClientRequest, router: Router, pool: ConnectionPool, memory: Reservation
) -> None:
    """Answer a request whose path has one of PREFIXES. Raises one of REFUSALS."""
    if request.path.partition("?")[0] == CALLBACK:
        answer = await _pass_on_redirect(request, router)
    else:
        if found := _STEP.fullmatch(request.path):
            step, rest = found.groups()
        else:
            step = (
                RESOURCE_METADATA if request.path.startswith(RESOURCE_METADATA) else SERVER_METADATA
            )
            rest = request.path.removeprefix(step)
        run, path = await router.endpoint_of(request, rest)
        route, memory.workspace = router.route(request, run, path), run.plan.workspace_id
        if not await run.journal.is_open(run.id):
            raise RunClosed
        if not (PROTOCOLS[route.target.kind].has_oauth and route.target.url):
            raise Refusal(404, "This target has no OAuth sign-in.")
        body = await read_body(request, run, memory)
        sign_in = _SignIn(route, path, await _provider_of(route, pool), pool)
        answer = await sign_in.answer(step, request, body)
    await request.send(*answer)


async def _provider_of(route: Route, pool: ConnectionPool) -> Provider:
    """Find a target's authorization server once a run. A stable endpoint outlasts its metadata."""
    run, target = route.run, route.target
    found = {} if run.plan.standing else _providers.setdefault(run, {})
    if target.name not in found:
        found[target.name] = await find_provider(pool, target.url or "")
    return found[target.name]


class _SignIn:
    """The steps of a sign-in to one target of one run."""

    def __init__(
        self, route: Route, path: EndpointPath, provider: Provider, pool: ConnectionPool
    ) -> None:
        self._route, self._path, self._provider, self._pool = route, path, provider, pool
        self._state, self._callback = RunState(route.run), route.proxy_url + CALLBACK
        self._issuer = endpoint(route.proxy_url, path.token, path.target)

    async def answer(self, step: str, request: ClientRequest, body: bytes) -> Answer:
        if step == RESOURCE_METADATA:
            return _document(self._resource_metadata())
        if step == SERVER_METADATA:
            return _document(self._server_metadata())
        if step == "authorize":
            return await self._authorize(parse_qsl(self._path.query, keep_blank_values=True))
        names = ("Authorization", "Content-Type", "Accept", "User-Agent")
        headers = {name: request.headers[name] for name in names if name in request.headers}
        return await (self._token if step == "token" else self._register)(headers, body)

    def _resource_metadata(self) -> Json:
        path = self._path
        dialled = endpoint(self._route.proxy_url, path.token, path.name) + path.rest
        kept = {k: v for k, v in self._provider.resource.items() if k not in _LEFT_OUT}
        return kept | {"resource": dialled, "authorization_servers": [self._issuer]}

    def _server_metadata(self) -> Json:
        real, path = self._provider.server, self._path
        steps = {"authorization": "authorize", "token": "token", "registration": "register"}
        own = {
            f"{name}_endpoint": endpoint(
                f"{self._route.proxy_url}/oauth/{step}", path.token, path.target
            )
            for name, step in steps.items()
            if f"{name}_endpoint" in real
        }
        return (
            {k: v for k, v in real.items() if k not in _LEFT_OUT} | own | {"issuer": self._issuer}
        )

    async def _register(self, headers: dict[str, str], body: bytes) -> Answer:
        client = json_or_absent(body)
        if not isinstance(uris := value_at(client, ("redirect_uris",)), list) or not uris:
            return await self._post("registration", headers, body)
        await self._require_room(len(uris))
        changed = json_bytes({**client, "redirect_uris": [self._callback]})
        answer = await self._post("registration", headers, changed)
        if not (client_id := text_at(registered := json_or_absent(answer.body), "client_id")):
            return answer
        for uri in uris:
            await self._state.remember(self._client_key(client_id, str(uri)), True)
        return answer._replace(body=json_bytes({**registered, "redirect_uris": uris}))

    async def _authorize(self, query: Pairs) -> Answer:
        given, changes = dict(query), {}
        if await self._is_registered(given.get("client_id", ""), given.get("redirect_uri", "")):
            await self._require_room(1)
            state = f"{self._route.run.id}.{secrets.token_urlsafe(24)}"
            real_issuer = self._provider.server["issuer"]
            waiting = (given["redirect_uri"], given.get("state"), self._issuer, real_issuer)
            await self._state.remember(_state_key(state), waiting)
            changes = {"redirect_uri": self._callback, "state": state}
        return _redirect(self._real("authorization"), self._for_target(query, changes))

    async def _token(self, headers: dict[str, str], body: bytes) -> Answer:
        form = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        given = dict(form)
        client_id = given.get("client_id") or _basic_user(headers.get("Authorization", ""))
        is_registered = await self._is_registered(client_id, given.get("redirect_uri", ""))
        changes = {"redirect_uri": self._callback} if is_registered else {}
        return await self._post(
            "token", headers, urlencode(self._for_target(form, changes)).encode()
        )

    def _for_target(self, pairs: Pairs, changes: dict[str, str]) -> Pairs:
        """Return a request's parameters with these changes, and with the target as its resource."""
        real = self._provider.resource["resource"]
        kept = [(name, text) for name, text in pairs if name not in changes]
        moved = [
            (name, real if name == "resource" and self._path.token in text else text)
            for name, text in kept
        ]
        if any(self._path.token in _claims_in(text) for _, text in moved):
            raise Refusal(400, "A signed request names this endpoint, and cannot be passed on.")
        return [*moved, *changes.items()]

    async def _post(self, name: str, headers: dict[str, str], body: bytes) -> Answer:
        """Relay a request to a real endpoint, and mask the secrets in its answer from now on."""
        answer = await ask(self._pool, "POST", self._real(name), headers, body)
        issued = json_or_absent(answer.body)
        fields = ("access_token", "refresh_token", "id_token", "client_secret")
        found = filter(None, (text_at(issued, field) for field in fields))
        await self._route.run.learn(found, MAX_HEADER_SECRETS)
        if token := text_at(issued, "access_token"):
            await AccessHistory(self._route.run).note_issued([token])
        kept = ("WWW-Authenticate", "Retry-After", "Cache-Control")
        head = json_headers(*((one, answer.headers[one]) for one in kept if one in answer.headers))
        return answer._replace(headers=head)

    def _real(self, name: str) -> str:
        url = text_at(self._provider.server, f"{name}_endpoint")
        if not url.startswith(("https://", "http://")):
            raise Refusal(404, f"The target's authorization server has no {name} endpoint.")
        return url

    def _client_key(self, client_id: str, uri: str) -> str:
        # A native client listens on whichever port is free (RFC 8252).
        client = [self._path.target, client_id, _LOOPBACK_PORT.sub(r"\1", uri)]
        return f"oauth_client:{digest(json.dumps(client))}"

    async def _is_registered(self, client_id: str, uri: str) -> bool:
        return bool(await self._state.recall(self._client_key(client_id, uri)))

    async def _require_room(self, more: int) -> None:
        run = self._route.run
        if more > 10 or await run.journal.count(run.id, "sign_ins") > MAX_SIGN_INS:
            limits = (
                f"{MAX_SIGN_INS:,} registrations and sign-ins, each with up to 10 redirect URIs"
            )
            raise Refusal(429, f"An endpoint takes {limits}.")


async def _pass_on_redirect(request: ClientRequest, router: Router) -> Answer:
    """Send the user's browser on from the proxy's callback to the client's own."""
    query = parse_qsl(request.path.partition("?")[2], keep_blank_values=True)
    state = dict(query).get("state", "")
    kept = await router.recall(state.rpartition(".")[0], _state_key(state))
    if kept is None:
        raise Refusal(404, "No sign-in is waiting for this. Its run may have ended.")
    uri, own_state, issuer, real_issuer = json.loads(kept)
    if dict(query).get("iss", real_issuer) != real_issuer:
        raise Refusal(400, "This comes from another authorization server than the target's.")
    changes = {"state": own_state, "iss": issuer}
    passed = ((name, changes.get(name, text)) for name, text in query)
    return _redirect(uri, [(name, text) for name, text in passed if text is not None])


def _state_key(state: str) -> str:
    return f"oauth_state:{digest(state)}"


def _claims_in(text: str) -> str:
    """Return the claims of a JWT as text, and nothing for any other value."""
    with suppress(binascii.Error, ValueError):
        _, claims, _ = text.split(".")
        return urlsafe_b64decode(claims + "==").decode()
    return ""


def _basic_user(authorization: str) -> str:
    with suppress(binascii.Error, ValueError):
        return unquote_plus(b64decode(authorization.partition(" ")[2]).decode().partition(":")[0])
    return ""


def _document(data: Json) -> Answer:
    return Answer(200, json_headers(("Cache-Control", "no-store")), json_bytes(data))


def _redirect(url: str, query: Pairs) -> Answer:
    location = f"{url}{'&' if '?' in url else '?'}{urlencode(query)}"
    if not (location.isascii() and location.isprintable()):
        raise Refusal(400, "A URL of this sign-in has a character that must be percent-encoded.")
    return Answer(302, CIMultiDict({"Location": location, "Referrer-Policy": "no-referrer"}), b"")
