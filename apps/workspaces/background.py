"""A task has only a row's id, and takes its scope from the row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django_scopes import scope, scopes_disabled

from apps.base.waking import aside
from apps.workspaces.models import Owned

Row = TypeVar("Row", bound=Owned)


@contextmanager
def in_its_workspace(model: type[Row], pk: str, *unneeded: str) -> Iterator[Row | None]:
    """Yield the row, or None if it has been deleted since."""
    with scopes_disabled():
        row = model.objects.defer(*unneeded).filter(pk=pk).first()
    if row is None:
        yield None
        return
    with scope(workspace=row.workspace_id):
        yield row


def with_row_aside(model: type[Row], pk: str, work: Callable[[Row], None]) -> None:
    def in_scope() -> None:
        with in_its_workspace(model, pk) as row:
            if row:
                work(row)

    aside(in_scope)
