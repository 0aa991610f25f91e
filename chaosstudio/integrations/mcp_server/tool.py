"""The base class of the tools, and their requests to the API."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar
from uuid import UUID

import httpx
from mcp.types import ToolAnnotations
from pydantic import Field, RootModel

from chaosstudio.data.base_models import Spec
from chaosstudio.data.jsondata import Json
from chaosstudio.integrations.mcp_server.truncation import fitted_page
from chaosstudio.integrations.rest import Page, RestClient

Reply = dict[str, Json]

READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
CREATES = ToolAnnotations(
    read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=False
)
DESTRUCTIVE = ToolAnnotations(
    read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False
)


class Tool(Spec):
    """A subclass's docstring and fields are its description and its input schema.

    An id is declared as a UUID, so that nothing else can get into a request's path.
    """

    hints: ClassVar[ToolAnnotations] = READ_ONLY

    @abstractmethod
    def call(self, api: RestClient) -> Reply: ...


class ListTool(Tool):
    limit: int = Field(20, ge=1, le=100)
    after: UUID | None = None
    """The `after` of the page before."""


def reply_of(api: RestClient, response: httpx.Response) -> Reply:
    return api.parsed(RootModel[Reply], response).root


def request(api: RestClient, method: str, path: str, body: Json = None) -> Reply:
    """Send one request, with no retry: a repeat could create a second scenario."""
    return reply_of(api, api.send(method, path, body, repeat=False))


def request_page(
    api: RestClient, path: str, query: Reply, *, only: Sequence[str] = (), cursor: str = "id"
) -> Reply:
    found = api.parsed(Page, api.send("GET", path, query=query, repeat=False))
    rows = [{name: row.get(name) for name in only} if only else row for row in found.results]
    return fitted_page(rows, [row.get(cursor) for row in found.results], found.next is not None)
