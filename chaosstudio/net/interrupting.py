"""Making an HTTP request that its caller can give up at any moment."""

import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

CHECK_EVERY_S = 0.25

T = TypeVar("T")
Trace = Callable[[str, dict[str, Any]], None]
"""httpx's `trace` extension, which is told of each connection that a request opens."""


class Interruptible:
    """Makes one client's requests, one at a time, and can cut the connection of the latest.

    Closing a client does not wake a thread that is reading from it. Shutting its socket down does,
    and also tells the server that nobody is waiting any more.
    """

    def __init__(self) -> None:
        self._socket: socket.socket | None = None

    def run(self, request: Callable[[Trace], T], check: Callable[[], None]) -> T:
        """Make the request, and call `check` while it lasts. If that raises, cut the request."""
        result, is_cut = Future[T](), threading.Event()

        def trace(event: str, info: dict[str, Any]) -> None:
            if event.endswith(("connect_tcp.complete", "start_tls.complete")):
                self._socket = info["return_value"].get_extra_info("socket")
                if is_cut.is_set():
                    self._shut_down()

        def work() -> None:
            try:
                result.set_result(request(trace))
            except Exception as error:  # noqa: BLE001 - the caller's thread raises it
                result.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            while not wait([result], CHECK_EVERY_S).done:
                check()
        except BaseException:
            is_cut.set()
            self._shut_down()
            raise
        return result.result()

    def _shut_down(self) -> None:
        if self._socket:
            with suppress(OSError):  # It is closed already.
                self._socket.shutdown(socket.SHUT_RDWR)
