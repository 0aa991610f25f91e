"""Rendering HTML as a PDF, in a process of its own that ends once no more are asked for.

WeasyPrint and its fonts take more memory than a worker should keep for good. Run as a program,
this module is that process: it reads each request from standard input, and writes its answer to
standard output.
"""

import gc
import pickle
import subprocess
import sys
import threading
import traceback
from contextlib import redirect_stdout, suppress
from typing import IO, Any, NoReturn

LINGER_S = 20
"""How long the process waits for another request, which then need not wait for its start."""


class NoPango(Exception):
    pass


class RenderingFailed(Exception):
    pass


class Renderer:
    """Renders one PDF at a time, and starts the process whenever it is needed."""

    def __init__(self, linger_s: float = LINGER_S) -> None:
        self._linger_s = linger_s
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._timer = threading.Timer(linger_s, self.close)

    def render(self, html: str, css: str) -> bytes:
        with self._lock:
            self._timer.cancel()
            try:
                pdf, problem = self._ask((html, css))
            except RenderingFailed:  # It may have been killed while it waited.
                pdf, problem = self._ask((html, css))
            self._timer = threading.Timer(self._linger_s, self.close)
            self._timer.daemon = True
            self._timer.start()
        if pdf is None:
            raise RenderingFailed(problem) if problem else NoPango
        return bytes(pdf)

    def close(self) -> None:
        with self._lock:
            self._end()

    def _ask(self, request: tuple[str, str]) -> Any:
        if self._process is None:
            command = [sys.executable, "-P", __file__]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            _send(request, self._process.stdin)
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self._end()
            raise RenderingFailed("The process that renders PDFs died.") from error

    def _end(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


render_pdf = Renderer().render


def _send(message: object, stream: IO[bytes]) -> None:
    pickle.dump(message, stream)
    stream.flush()


def _answer(html: str, css: str) -> tuple[bytes | None, str]:
    """Return the PDF, or else the traceback of the failure. With neither, Pango is missing."""
    try:
        import weasyprint
    except OSError:
        return None, ""

    class NoFetching(weasyprint.URLFetcher):  # type: ignore[misc]
        def fetch(self, url: str, headers: object = None) -> NoReturn:
            raise ValueError("A review packet loads nothing.")

    try:
        style = weasyprint.CSS(string=css, url_fetcher=NoFetching())
        document = weasyprint.HTML(string=html, url_fetcher=NoFetching())
        return document.write_pdf(stylesheets=[style]), ""
    except Exception:  # noqa: BLE001 - The worker logs it.
        return None, traceback.format_exc()


def _serve() -> None:
    gc.set_threshold(50_000)  # Collecting as often as usual would slow the import and the layout.
    answers = sys.stdout.buffer
    # WeasyPrint prints its advice on a missing library.
    with redirect_stdout(sys.stderr), suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            _send(_answer(*pickle.load(sys.stdin.buffer)), answers)


if __name__ == "__main__":
    _serve()
