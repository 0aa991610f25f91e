"""Keeping one workspace from using up what all of them share."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any
from uuid import UUID

from django.core.cache import caches
from django.db.models import F, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from apps.base.errors import TooMany
from apps.base.leases import L, claim, unclaimed
from apps.workspaces.models import Workspace

logger = logging.getLogger(__name__)

WOKEN_AT_ONCE = 4


def lock_workspace(workspace_id: UUID) -> Workspace:
    """Until the transaction ends. Rows that only refer to the workspace can still be added."""
    return Workspace.objects.select_for_update(no_key=True).get(pk=workspace_id)


def claim_in_turn(
    rows: QuerySet[L], row: Any, most: Callable[[Workspace], int]
) -> AbstractContextManager[QuerySet[L] | None]:
    """Claim one of a workspace's waiting rows, unless it already has its share of the workers."""

    def has_room() -> bool:
        share = most(lock_workspace(row.workspace_id))
        return rows.filter(lease_until__gte=timezone.now()).count() < share

    return claim(rows.filter(pk=row.pk), has_room)


def next_in_line(rows: QuerySet[L]) -> Iterator[UUID]:
    """The oldest few unclaimed rows of each workspace."""
    place = Window(RowNumber(), partition_by=F("workspace"), order_by="created_at")
    waiting = unclaimed(rows).annotate(place=place).filter(place__lte=WOKEN_AT_ONCE)
    return iter(list(waiting.values_list("pk", flat=True)))


def count_request(workspace: Workspace) -> None:
    limits, (minute, second) = workspace.limits, divmod(int(time.time()), 60)
    counters, key = caches["counters"], f"requests:{workspace.pk}:{minute}"
    try:
        counters.add(key, 0, timeout=120)
        made = counters.incr(key)
    except Exception:  # noqa: BLE001 - a broken counter must not take the API down with it
        logger.warning("API requests cannot be counted just now")
        return
    if made > limits.max_api_requests_per_minute:
        limit = limits.cite("max_api_requests_per_minute")
        raise TooMany(
            f"The workspace has made more requests this minute than {limit}.", 60 - second
        )
