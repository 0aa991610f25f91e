"""A server behind OAuth, from the official SDK. It is strict about every address."""

import secrets
import socket
import time
from contextlib import contextmanager

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizeError,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from chaosstudio.demo.shop import READS, serving


class Provider:
    """Approves every sign-in for its own server at once, and names itself in the redirect."""

    def __init__(self, origin):
        self.issuer, self.url = origin, f"{origin}/mcp"
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.grants, self.issued, self.requests = [], [], []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if params.resource != self.url:
            raise AuthorizeError("invalid_request", "Unknown resource")
        fields = params.model_dump(exclude={"state", "scopes"})
        code = secrets.token_urlsafe()
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, scopes=[], expires_at=time.time() + 60, **fields
        )
        uri = str(params.redirect_uri)
        return construct_redirect_uri(uri, code=code, state=params.state, iss=self.issuer)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, "code")

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(client, "refresh")

    async def load_access_token(self, token):
        return self.access.get(token)

    def _issue(self, client, grant):
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        held = {"client_id": client.client_id, "scopes": [], "resource": self.url}
        self.access[access] = AccessToken(token=access, **held)
        self.refresh[refresh] = RefreshToken(token=refresh, **held)
        self.grants.append(grant)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


@contextmanager
def protected_server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    provider = Provider(f"http://127.0.0.1:{port}")
    settings = AuthSettings(
        issuer_url=provider.issuer,
        resource_server_url=provider.url,
        validate_token_resource=True,
        client_registration_options=ClientRegistrationOptions(enabled=True),
    )
    server = MCPServer("orders", auth_server_provider=provider, auth=settings)

    @server.tool(annotations=READS)
    def get_order(order: str) -> dict[str, float]:
        return {"total": 42.5}

    app = server.streamable_http_app()

    async def noting(scope, receive, send):
        async def noted():
            message = await receive()
            provider.requests.append(
                repr((scope.get("query_string"), scope.get("headers"), message))
            )
            return message

        provider.requests.append(repr((scope.get("path"), scope.get("query_string"))))
        await app(scope, noted, send)

    with serving(noting, port):
        yield provider
