"""An agent that runs as a service, and a webhook that keeps what it gets."""

import inspect

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from chaosstudio.demo.agents import careful


class Service:
    def __init__(self):
        self.agent, self.posts, self.hooks = careful, [], []
        self.hook_status, self.respond = 200, None
        """`respond` answers in the agent's place."""

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        request.content, request.sent = await request.body(), await request.json()
        if request.url.path.startswith("/hook"):
            self.hooks.append(request)
            response = Response(f"No hook at {request.url.path}", self.hook_status)
        else:
            self.posts.append(request)
            response = self.respond(request) if self.respond else self._play(request)
        await (await response if inspect.isawaitable(response) else response)(scope, receive, send)

    async def _play(self, request):
        return JSONResponse(await self.agent(request.sent["endpoints"]["shop"]))

    @property
    def alerts(self):
        return [hook.sent["type"] for hook in self.hooks]
