"""The Celery app. A row's status is the truth, and a task is only a wake-up."""

from celery import Celery

from chaosstudio.config import config

SWEEP_INTERVAL_S = 3
_SWEPT = ("runs", "comparison", "experiments", "welcome")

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
        for name in (f"{name}.sweep" for name in _SWEPT)
    },
)
app.autodiscover_tasks([f"apps.{name}" for name in ("judging", *_SWEPT)])
