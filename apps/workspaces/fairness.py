"""Keeping one workspace from using up what all of them share."""

import logging
import time
from uuid import UUID

from django.core.cache import caches

from apps.base.errors import TooMany
from apps.workspaces.models import Workspace

logger = logging.getLogger(__name__)


def lock_workspace(workspace_id: UUID) -> Workspace:
    """Lock the workspace until the transaction ends. Rows that refer to it can still be added."""
    return Workspace.objects.select_for_update(no_key=True).get(pk=workspace_id)


def count_request(workspace: Workspace) -> None:
    """Count an API request, and raise TooMany if it is over the workspace's limit a minute."""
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
