"""`chaosstudio` as a real process."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import psutil
import pytest

from deploy.local import LocalCluster, NotInstalled, await_port
from deploy.ports import reserve_ports

COMMAND = [sys.executable, "-P", "-m", "chaosstudio"]


def eventually(check, timeout=30):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + timeout
    while not (found := check()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


def environment(settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("CHAOSSTUDIO_")}
    return inherited | {f"CHAOSSTUDIO_{name}": str(value) for name, value in settings.items()}


def chaosstudio(*arguments, **settings):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=environment(settings),
        capture_output=True,
        text=True,
        timeout=300,
    )


@contextmanager
def dead_url():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def down_at(url):
    """What /readyz says is down."""
    probe = httpx.get(f"{url}/readyz", timeout=60, trust_env=False, verify=False)
    assert probe.status_code == (503 if "down" in probe.json() else 200)
    return probe.json().get("down", [])


class Keys:
    def new_key(self, workspace="default"):
        return chaosstudio(
            "key", "create", "--workspace", workspace, **self.settings
        ).stdout.strip()


class Studio(Keys):
    def __init__(self, home, ports=None, settings=None):
        self.home = home
        self.port, self.proxy_port = ports or reserve_ports(2)
        self.url = f"http://127.0.0.1:{self.port}"
        self.proxy_url = f"http://127.0.0.1:{self.proxy_port}"
        self.settings = {"HOME": home, **(settings or {})}

    def url_of(self, name):
        return {"web": self.url, "proxy": self.proxy_url}[name]

    def before_migrating(self):
        pass

    def __enter__(self):
        self.before_migrating()
        with (self.home / "up.log").open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "up", f"--port={self.port}", f"--proxy-port={self.proxy_port}"],
                env=environment(self.settings),
                stdout=log,
                stderr=log,
            )
        eventually(lambda: "is up" in self.log or self.process.poll() is not None, timeout=120)
        assert self.process.poll() is None, self.log
        return self

    def __exit__(self, *exception):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(30)

    @property
    def log(self):
        return (self.home / "up.log").read_text()

    def child(self, name):
        children = psutil.Process(self.process.pid).children()
        return next((child for child in children if name in _arguments(child)), None)

    def crash(self, name):
        """Kill one process and its children, and wait until `up` has started it again."""
        before = self.child(name)
        os.killpg(before.pid, signal.SIGKILL)
        self.await_restart(name, before)

    def await_restart(self, name, before):
        eventually(lambda: self.child(name) not in (None, before))
        if port := {"web": self.port, "proxy": self.proxy_port}.get(name):
            await_port(port)


class Cluster(LocalCluster, Keys):
    def __enter__(self):
        try:
            return super().__enter__()
        except NotInstalled as missing:
            pytest.skip(str(missing))

    def await_restart(self, name, before):
        assert before.wait(30) == 0
        self.start(self.one_of(name))


MODES = {"embedded": Studio, "cluster": Cluster}


def _arguments(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []
