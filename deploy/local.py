"""docker-compose.yml as plain processes on loopback, for tests and benchmarks with no Docker.

The commands and settings are the file's own. Only host names and ports are replaced.
"""

import base64
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx
import psutil
import yaml

from deploy.ports import reserve_ports

SERVICES = yaml.safe_load((Path(__file__).parents[1] / "docker-compose.yml").read_text())[
    "services"
]
LISTENERS = ("postgres", "redis", "web", "proxy1", "proxy2", "balancer")
STREAM_MODULE = Path("/usr/lib/nginx/modules/ngx_stream_module.so")


class NotInstalled(Exception):
    pass


def program(name: str, package: str) -> str:
    debian = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), "/usr/sbin"]
    if found := shutil.which(name, path=os.pathsep.join([*map(str, debian), os.environ["PATH"]])):
        return found
    raise NotInstalled(f"Install {name} (Debian: {package}).")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def await_port(port: int) -> None:
    for _ in range(3000):
        if _is_listening(port):
            return
        time.sleep(0.02)
    raise TimeoutError(f"Nothing listens on port {port}.")


class LocalCluster:
    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, str] | None = None,
        *,
        dot_env: Mapping[str, str] | None = None,
        python: str = sys.executable,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        """`python` is the one that Chaos Studio is installed in. `environ` adds other variables."""
        self._python, self._other_variables = python, dict(environ or {})
        self.home, self._processes = folder, dict[str, subprocess.Popen[bytes]]()
        self.ports = dict(zip(LISTENERS, reserve_ports(len(LISTENERS)), strict=True))
        self.url, self.proxy_url = self.url_of("web"), self.url_of("balancer")
        self._variables = {
            **{name: secrets.token_hex(24) for name in ("POSTGRES_PASSWORD", "REDIS_PASSWORD")},
            "SECRET_KEY": base64.b64encode(secrets.token_bytes(32)).decode(),
            "ENCRYPTION_KEYS": base64.b64encode(secrets.token_bytes(32)).decode(),
            "PUBLIC_URL": self.url,
            "PROXY_URL": self.proxy_url,
            **(dot_env or {}),
        }
        self._more = {"HOME": str(folder), "EGRESS_ALLOW": "127.0.0.0/8", **(settings or {})}
        self.settings = self._settings_of("web")

    def url_of(self, service: str) -> str:
        return f"http://127.0.0.1:{self.ports[self.one_of(service)]}"

    @staticmethod
    def one_of(service: str) -> str:
        return "proxy1" if service == "proxy" else service

    def before_migrating(self) -> None:
        """The place to restore a backup."""

    def __enter__(self) -> Self:
        program("redis-server", "redis-server"), program("nginx", "nginx-light libnginx-mod-stream")
        try:
            self._make_database()
            self.start("postgres", "redis")
            self.before_migrating()
            subprocess.run(
                self._command("migrate"),
                cwd=self.home,
                env=self._environ("migrate"),
                check=True,
                capture_output=True,
            )
            self.start("worker", "beat", "web", "proxy1", "proxy2")
            self.start("balancer")
            self.await_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        for service in reversed(list(self._processes)):
            self.kill(service)

    def start(self, *services: str) -> None:
        for service in services:
            with (self.home / f"{service}.log").open("a") as log:
                self._processes[service] = subprocess.Popen(
                    self._command(service),
                    cwd=self.home,
                    env=self._environ(service),
                    stdout=log,
                    stderr=log,
                    user=_unprivileged() if service == "postgres" else None,
                    start_new_session=True,
                )
        for service in services:
            self._await(service)

    def kill(self, service: str) -> None:
        process = self._processes.pop(service)
        with suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
            if service == "postgres":  # Its own kind of crash, which frees its shared memory.
                process.send_signal(signal.SIGQUIT)
                process.wait(30)
            process.kill()  # First, or it might start another child.
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
        process.wait()
        for _ in range(500):
            if service not in self.ports or not _is_listening(self.ports[service]):
                break
            time.sleep(0.02)

    def crash(self, service: str) -> None:
        """Kill it, and start it again as Docker would. `proxy` means both."""
        services = [name for name in SERVICES if name.startswith(service)]
        for name in services:
            self.kill(name)
        self.start(*services)

    def child(self, service: str) -> psutil.Process:
        return psutil.Process(self._processes[self.one_of(service)].pid)

    @property
    def log(self) -> str:
        return "".join(path.read_text() for path in sorted(self.home.glob("*.log")))

    def _fill(self, text: str) -> str:
        text = re.sub(r"\$\{(\w+)[^}]*\}", lambda found: self._variables[found[1]], text)
        services = "|".join(LISTENERS)
        return re.sub(rf"\b({services}):\d+", lambda m: f"127.0.0.1:{self.ports[m[1]]}", text)

    def _settings_of(self, service: str) -> dict[str, str]:
        given = SERVICES[service].get("environment", {})
        ours = {name: value for name, value in given.items() if name.startswith("CHAOSSTUDIO_")}
        return {k.removeprefix("CHAOSSTUDIO_"): self._fill(v) for k, v in ours.items()} | self._more

    def _environ(self, service: str) -> dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CHAOSSTUDIO_")}
        inherited |= self._other_variables
        return inherited | {f"CHAOSSTUDIO_{k}": v for k, v in self._settings_of(service).items()}

    def _command(self, service: str) -> list[str]:
        port = str(self.ports.get(service, ""))
        words = [self._fill(word) for word in SERVICES[service].get("command", [])]
        if service == "postgres":
            data = str(self.home / "postgres")
            return [
                program("postgres", "postgresql"),
                "-D",
                data,
                "-h127.0.0.1",
                f"-p{port}",
                f"-k{data}",
            ]
        if service == "redis":
            return [*words, "--bind", "127.0.0.1", "--port", port]
        if service == "balancer":
            config = self._fill(Path(__file__).with_name("balancer.conf").read_text())
            return nginx_command(
                self.home, config.replace("listen 8001", f"listen 127.0.0.1:{port}")
            )
        local = {"0.0.0.0": "127.0.0.1", "8000": port, "8001": port}
        return [self._python, "-P", "-m", *(local.get(word, word) for word in words)]

    def _make_database(self) -> None:
        initdb, data = program("initdb", "postgresql"), self.home / "postgres"
        data.mkdir()
        if user := _unprivileged():
            self.home.chmod(0o755)
            shutil.chown(data, user)
        command = [
            initdb,
            "-D",
            str(data),
            "-Uchaos",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-sync",
        ]
        subprocess.run(command, user=user, cwd=data, check=True, capture_output=True)

    def _await(self, service: str) -> None:
        if service == "postgres":
            ready = [
                program("pg_isready", "postgresql"),
                "-qh127.0.0.1",
                f"-p{self.ports[service]}",
            ]
            while subprocess.call(ready) and self._processes[service].poll() is None:
                time.sleep(0.05)
        elif service in self.ports:
            await_port(self.ports[service])
        if service == "web":
            httpx.get(f"{self.url}/healthz", timeout=60, trust_env=False).raise_for_status()

    def await_ready(self) -> None:
        deadline = time.monotonic() + 60
        with httpx.Client(timeout=60, trust_env=False) as client:
            while not (probe := client.get(f"{self.url}/readyz")).is_success:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"The cluster is not ready: {probe.text}\n{self.log}")
                time.sleep(0.05)


def nginx_command(folder: Path, config: str) -> list[str]:
    module = f"load_module {STREAM_MODULE};\n" if STREAM_MODULE.exists() else ""
    (path := folder / "nginx.conf").write_text(f"{module}daemon off; pid nginx.pid;\n{config}")
    return [program("nginx", "nginx-light"), "-p", str(folder), "-c", str(path), "-e", "stderr"]


def _unprivileged() -> str | None:
    """PostgreSQL refuses to run as root."""
    return "nobody" if os.geteuid() == 0 else None
