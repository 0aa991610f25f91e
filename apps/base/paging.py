"""Lists, newest first, a page at a time."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from uuid import UUID

from django.db.models import Model, Q, QuerySet
from pydantic import BaseModel, Field

from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, Record, Spec

if TYPE_CHECKING:  # The worker needs the models here, and none of the REST framework.
    from drf_spectacular.utils import OpenApiParameter
    from rest_framework.request import Request

Row = TypeVar("Row", bound=Model)
Item = TypeVar("Item", bound=BaseModel)

_UNKNOWN_AFTER = "Nothing has this id. Follow `next` as it was given."


class Page(Record, Generic[Item]):
    results: list[Item]
    next: str | None = None

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        return f"{params[0].__name__}Page"


class PageQuery(Spec):
    limit: int = Field(100, ge=1, le=1000)
    after: UUID | None = None
    """The last id of the page before."""

    @property
    def filters(self) -> dict[str, Any]:
        return self.model_dump(exclude={"limit", "after"}, exclude_none=True)


class ArchiveQuery(PageQuery):
    archived: bool = False


class ScenarioQuery(ArchiveQuery):
    scenario: UUID | None = None


def page_of(
    rows: QuerySet[Row],
    request: "Request",
    query: PageQuery,
    show: Callable[[Row], Item],
    among: QuerySet[Row] | None = None,
) -> Page[Item]:
    return batched_page_of(rows, request, query, lambda shown: list(map(show, shown)), among)


def batched_page_of(
    rows: QuerySet[Row],
    request: "Request",
    query: PageQuery,
    show_all: Callable[[Sequence[Row]], list[Item]],
    among: QuerySet[Row] | None = None,
) -> Page[Item]:
    """Return one page of rows, converted together. `after` is looked up in `among`, if given."""
    if query.after:
        visible = rows.model._default_manager if among is None else among
        last = visible.filter(pk=query.after)
        if (made := last.values_list("created_at", flat=True).first()) is None:
            raise Invalid({"after": _UNKNOWN_AFTER})
        rows = rows.filter(Q(created_at__lt=made) | Q(created_at=made, pk__lt=query.after))
    found = list(rows.order_by("-created_at", "-pk")[: query.limit + 1])
    shown = found[: query.limit]
    more = next_url(request, shown[-1].pk) if found[query.limit :] else None
    return Page(results=show_all(shown), next=more)


def ordered_page_of(
    rows: QuerySet[Row], request: "Request", query: PageQuery, show: Callable[[Row], Item]
) -> Page[Item]:
    """Return one page of rows that have an order of their own."""
    ids = list(rows.values_list("pk", flat=True))
    if query.after and query.after not in ids:
        raise Invalid({"after": _UNKNOWN_AFTER})
    start = ids.index(query.after) + 1 if query.after else 0
    shown = list(rows[start : start + query.limit])
    more = next_url(request, shown[-1].pk) if shown and ids[start + query.limit :] else None
    return Page(results=list(map(show, shown)), next=more)


def next_url(request: "Request", after: object) -> str:
    query = request.GET.copy()
    query["after"] = str(after)
    return f"{config().variables.public_url}{request.path}?{query.urlencode()}"


def parameters_of(query: type[BaseModel]) -> list["OpenApiParameter"]:
    """A query model's fields, for the OpenAPI document."""
    from drf_spectacular.utils import OpenApiParameter

    schema = query.model_json_schema()

    def plain(field: Any) -> Any:
        field = field.get("anyOf", [field])[0]
        return schema["$defs"][field["$ref"].rpartition("/")[2]] if "$ref" in field else field

    return [
        OpenApiParameter(name, plain(field), description=field.get("description", ""))
        for name, field in schema["properties"].items()
    ]
