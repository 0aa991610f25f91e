"""kombu's filesystem transport, made safe against a half-written message."""

import logging
import os
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem, virtual
from kombu.utils.json import dumps, loads

logger = logging.getLogger(__name__)


class Channel(filesystem.Channel):
    # With no fanout, bindings stay in memory, and no file but a message is ever written.
    supports_fanout = False

    def _put(self, queue: str, payload: dict[str, Any], **kwargs: Any) -> None:  # type: ignore[override]
        partial = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}.new")
        partial.write_text(dumps(payload))
        partial.replace(partial.with_suffix(".msg"))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        # An idle worker asks many times a second, and `Path.glob` costs several times as much.
        names = os.listdir(self.data_folder_in)  # noqa: PTH208
        for name in sorted(name for name in names if name.endswith(f".{queue}.msg")):
            message = Path(self.data_folder_in, name)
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
