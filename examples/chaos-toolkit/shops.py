"""The infrastructure: sample shops as child processes. Nothing else is ever killed."""

import signal
import subprocess
import sys
import time
from urllib.parse import urlsplit

import psutil

STARTUP_S = 60
_shops: dict[str, subprocess.Popen[bytes]] = {}


def start(urls: list[str]) -> None:
    for url in urls:
        command = [sys.executable, "-m", "chaosstudio", "shop", f"--port={urlsplit(url).port}"]
        _shops[url] = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    deadline = time.monotonic() + STARTUP_S
    for url in urls:
        while not _listens(_shops[url]):
            if _shops[url].poll() is not None or time.monotonic() > deadline:
                # Whatever holds that port must not be sent the agent's refunds.
                raise SystemExit(f"The shop at {url} did not start. Is its port free?")
            time.sleep(0.05)


def kill(url: str) -> None:
    _shops[url].kill()
    _shops[url].wait()


def was_killed(url: str) -> bool:
    return _shops[url].poll() == -signal.SIGKILL


def stop() -> None:
    for url in _shops:
        kill(url)


def _listens(shop: subprocess.Popen[bytes]) -> bool:
    try:
        sockets = psutil.Process(shop.pid).net_connections()
    except psutil.Error:
        return False
    return any(found.status == psutil.CONN_LISTEN for found in sockets)
