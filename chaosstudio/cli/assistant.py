"""`chaosstudio mcp`."""

import asyncio

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.config import config
from chaosstudio.integrations.rest import NoKey, RestClient


def serve_assistant() -> None:
    given = config().variables
    try:
        api = RestClient(given.url, given.api_key)
    except NoKey as error:
        raise CommandFailed(str(error)) from None
    from chaosstudio.integrations.mcp_server.server import serve

    asyncio.run(serve(api))
