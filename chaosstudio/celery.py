"""The Celery app. A row's status is the truth, and a task is only a wake-up."""

from urllib.parse import urlsplit

from celery import Celery

from chaosstudio.config import config

SWEEP_INTERVAL_S = 3
APPS_WITH_TASKS = ("runs", "experiments", "monitors", "exploration", "registry", "operations")
PERIODS_S = {
    "operations.queue_sweeps": SWEEP_INTERVAL_S,
    "operations.endpoints": 10,
    "operations.retention": 60,
}


def _broker() -> dict[str, object]:
    if url := config().variables.redis_url:
        return {
            "broker_url": f"redis://{urlsplit(url).netloc.rpartition('@')[2]}",  # For the log.
            "broker_transport": "chaosstudio.redis_broker:Transport",
            "broker_transport_options": {
                "url": url,
                "global_keyprefix": "chaos:tasks:",
                "max_retries": 1,
            },
        }
    queue = config().home / "queue"
    queue.mkdir(mode=0o700, exist_ok=True)
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "chaosstudio.broker:Transport",
        "broker_transport_options": {
            "data_folder_in": str(queue),
            "data_folder_out": str(queue),
            "control_folder": str(queue / "control"),
        },
        "worker_prefetch_multiplier": 0,
    }


app = Celery("chaosstudio")
app.conf.update(
    **_broker(),
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    beat_schedule={
        name: {"task": name, "schedule": seconds, "options": {"expires": 10 * seconds}}
        for name, seconds in PERIODS_S.items()
    },
)
