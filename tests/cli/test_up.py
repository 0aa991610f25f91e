"""`chaosstudio up` and its companions, each on a data folder of its own."""

import signal
import socket
import sqlite3
import stat
from contextlib import closing

import httpx
import psutil
import pytest

from chaosstudio.config import Config
from deploy.ports import reserve_ports
from tests.support.api import Api, http, inject
from tests.support.model import opinion
from tests.support.processes import Studio, chaosstudio, down_at, environment, eventually
from tests.support.wire import send


def all_ended(processes):
    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(runs, processes))


def answers(url):
    try:
        return http.get(f"{url}/healthz").is_success
    except httpx.TransportError:
        return False


def test_each_dead_process_comes_back_and_ctrl_c_ends_them_all(tmp_path, wire, model):
    model.script = [opinion("graceful_retry")]
    judge = {
        "JUDGE_URL": model.origin,
        "JUDGE_MODEL": "shared",
        "JUDGE_API_KEY": "the-operators-key",
    }
    with Studio(tmp_path, settings=judge) as studio:
        api = Api(studio.url, studio.new_key())
        run = api.start(api.scenario(wire.url), inject("*", "http_error", {"times": 2}))
        assert send(run.url).status == 500

        killed = {name: studio.child(name) for name in ("web", "proxy", "worker")}
        for process in killed.values():
            process.kill()
        eventually(
            lambda: all(studio.child(name) not in (None, old) for name, old in killed.items())
        )
        eventually(lambda: answers(studio.url) and answers(studio.proxy_url))

        assert [send(run.url).status for _ in range(2)] == [500, 200]
        assert (run.complete("Done.")["score"], run["status"]) == (None, "failed")
        assert "A proxy died" in run["status_reason"]
        run = api.start(run["scenario"], inject("*", "http_error", {"times": 2}))
        assert [send(run.url).status for _ in range(3)] == [500, 500, 200]
        assert (run.complete("Done.")["score"], run["judge"]) == (100, "llm:shared")
        api.ok("PUT", "/judge", {"url": model.origin, "model": "own"})
        run.rescore()
        processes = psutil.Process(studio.process.pid).children(recursive=True)

    assert [r.headers.get("authorization") for r in model.requests] == [
        "Bearer the-operators-key",
        None,
    ]
    assert studio.process.returncode == 0
    eventually(lambda: all_ended(processes))
    assert stat.S_IMODE((tmp_path / "secrets.json").stat().st_mode) == 0o600


def test_a_public_studio_is_closed_reaches_nothing_private_and_dies_with_up(tmp_path, wire):
    with Studio(tmp_path, settings={"PUBLIC_URL": "https://studio.example"}) as studio:
        body = {"name": "x", "targets": [{"name": "shop", "url": wire.url}]}
        error = Api(studio.url, studio.new_key()).refusal(400, "POST", "/scenarios", body)
        assert "Sign-up is closed" in http.get(f"{studio.url}/accounts/signup/").text
        assert "Create an account" not in http.get(f"{studio.url}/accounts/login/").text
        processes = psutil.Process(studio.process.pid).children(recursive=True)
        ports = reserve_ports(2)
        second = chaosstudio("up", "--port", ports[0], "--proxy-port", ports[1], HOME=tmp_path)
        assert (second.returncode, "A studio is running" in second.stderr) == (2, True)

        studio.process.send_signal(signal.SIGKILL)

        eventually(lambda: all_ended(processes))
    assert "CHAOSSTUDIO_EGRESS_ALLOW" in error["message"]


@pytest.mark.parametrize(
    ("settings", "is_open"),
    [
        ({}, True),
        ({"PUBLIC_URL": "http://localhost:8000"}, True),
        ({"PUBLIC_URL": "http://[::1]:8000"}, True),
        ({"PUBLIC_URL": "https://studio.example"}, False),
        ({"PUBLIC_URL": "http://192.0.2.7:8000"}, False),
        ({"PUBLIC_URL": "https://studio.example", "SIGNUP": "true"}, True),
        ({"SIGNUP": "false"}, False),
    ],
)
def test_sign_up_is_open_by_default_only_on_loopback(settings, is_open):
    assert Config.read(environment(settings)).variables.is_open_for_signup == is_open


def test_databases_are_private_in_a_folder_that_others_can_read(tmp_path):
    def modes():
        return {
            path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("*.sqlite3*")
        }

    tmp_path.chmod(0o755)
    with closing(sqlite3.connect(tmp_path / "studio.sqlite3")) as earlier:
        earlier.executescript("PRAGMA journal_mode = WAL; CREATE TABLE earlier (id)")
        for path in tmp_path.iterdir():
            path.chmod(0o644)

        with Studio(tmp_path) as studio:
            eventually(lambda: not down_at(studio.url))
            found = modes()

    assert {"studio.sqlite3-wal", "journal.sqlite3", "journal.sqlite3-wal"} < found.keys()
    assert set(found.values()) == {0o600}


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="Needs Linux.")
def test_web_is_unready_while_its_disk_takes_no_writes(studio):
    web = studio.child("web")
    limits = {one: one.rlimit(psutil.RLIMIT_FSIZE) for one in (web, *web.children())}
    try:
        for process, (_, hard) in limits.items():
            process.rlimit(psutil.RLIMIT_FSIZE, (0, hard))
        assert "disk" in down_at(studio.url)
    finally:
        for process, before in limits.items():
            process.rlimit(psutil.RLIMIT_FSIZE, before)

    eventually(lambda: not down_at(studio.url))


def test_key_create_prints_only_a_key_for_the_named_workspace(studio, wire):
    first, second = (Api(studio.url, studio.new_key("Équipe 1")) for _ in range(2))

    scenario = first.scenario(wire.url)

    assert first.key != second.key
    assert second.get(f"/scenarios/{scenario}")["id"] == scenario


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ended = chaosstudio("up", "--port", *reserve_ports(1), "--proxy-port", port, HOME=tmp_path)

    assert (ended.returncode, ended.stderr) == (
        2,
        f"Error: Port {port} is in use. Choose another with --proxy-port.\n",
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"EGRESS_ALLOW": "10.0.0.0/8, ten"}, "CHAOSSTUDIO_EGRESS_ALLOW: 'ten'"),
        ({"ENCRYPTION_KEYS": "short"}, "CHAOSSTUDIO_ENCRYPTION_KEYS: Each key"),
        ({"JUDGE_PROVIDER": "anthropic"}, "CHAOSSTUDIO_JUDGE_MODEL: This field is required"),
        ({"MAX_DELAY_MS": "soon"}, "CHAOSSTUDIO_MAX_DELAY_MS"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, settings, words):
    ended = chaosstudio("serve", "beat", HOME=tmp_path, **settings)

    assert ended.returncode == 2
    assert words in ended.stderr
