"""kombu's filesystem transport, made safe against a half-written message, and with no polling."""

import logging
import threading
import time
import uuid
from functools import cache
from pathlib import Path
from queue import Empty
from typing import Any

from celery.signals import worker_shutting_down
from kombu.transport import filesystem, virtual
from kombu.utils.json import dumps, loads

from chaosstudio.config import config
from chaosstudio.journal.wakeup import Wakeup

logger = logging.getLogger(__name__)

_stopping = threading.Event()


@cache
def _wakeup() -> Wakeup:
    return Wakeup(config().home / "queue" / "wakeup")


@worker_shutting_down.connect
def _stop_waiting(**event: object) -> None:
    """Celery would sit out this wait and one more before it stops."""
    _stopping.set()
    _wakeup().send()


class Channel(filesystem.Channel):
    # With no fanout, bindings stay in memory, and no file but a message is ever written.
    supports_fanout = False

    def _put(self, queue: str, payload: dict[str, Any], **kwargs: Any) -> None:  # type: ignore[override]
        partial = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}.new")
        partial.write_text(dumps(payload))
        partial.replace(partial.with_suffix(".msg"))
        _wakeup().send()

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for message in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg"), key=str):
            try:
                text = message.read_bytes()
                message.unlink()
                payload = loads(text)
                if "delivery_tag" in payload["properties"] and "body" in payload:
                    return payload
            except FileNotFoundError:
                continue  # Another worker took it.
            except (OSError, ValueError, TypeError, KeyError):
                logger.warning("Skipped the unreadable message %s", message.name)
        raise Empty

    def get_table(self, exchange: str) -> Any:
        return virtual.Channel.get_table(self, exchange)


class Transport(filesystem.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:  # type: ignore[override]
        """Deliver the next message. If there is none, wait for one, and have Celery ask again."""
        try:
            super().drain_events(connection, timeout=0)
        except TimeoutError:
            if not _stopping.is_set():
                _wakeup().wait(timeout or 1)
            raise
