"""Saving a form over a row that someone else may have changed meanwhile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import transaction

from apps.base.forms import FormState
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.models import Owned, Workspace

Row = TypeVar("Row", bound=Owned | Workspace)


@contextmanager
def saving(form: FormState, row: Row, form_of: Callable[[Row], FormState]) -> Iterator[None]:
    """Run the block in a transaction, unless the row has changed since the form was opened.

    The page opens with `form_of(row).versioned()`, and has `parts/version.html` in its form.
    """
    with transaction.atomic():
        lock_workspace(row.workspace_id if isinstance(row, Owned) else row.pk)
        row.refresh_from_db()
        form.require_unchanged(form_of(row))
        yield
