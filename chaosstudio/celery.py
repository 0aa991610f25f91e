"""The Celery app. A row's status is the truth, and a task is only a wake-up."""

import logging
from uuid import UUID

from celery import Celery
from kombu.exceptions import KombuError

from chaosstudio.config import config

logger = logging.getLogger(__name__)

SWEEP_INTERVAL_S = 3

_queue = config().home / "queue"
_queue.mkdir(exist_ok=True)

app = Celery("chaosstudio")
app.conf.update(
    broker_url="filesystem://localhost",
    broker_transport="chaosstudio.broker:Transport",
    broker_transport_options={
        "data_folder_in": str(_queue),
        "data_folder_out": str(_queue),
        "control_folder": str(_queue / "control"),
        "polling_interval": 0.05,
    },
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=0,
    beat_schedule={
        name: {"task": name, "schedule": SWEEP_INTERVAL_S, "options": {"expires": 30}}
        for name in ("runs.sweep", "comparison.sweep", "welcome.sweep")
    },
)
app.autodiscover_tasks(["apps.runs", "apps.judging", "apps.comparison", "apps.welcome"])


def wake(task: str, row_id: UUID) -> None:
    """Ask a worker to look at a row. If the message is lost, the sweep sends another."""
    try:
        app.send_task(task, args=[str(row_id)], retry=False)
    except (KombuError, OSError):
        logger.exception("Could not queue %s for %s", task, row_id)
