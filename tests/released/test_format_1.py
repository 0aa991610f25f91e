"""What was stored and written with release 0.1.0 (commit e0d2fd8) opens whole.

`format_1/` was made by that commit, and is never changed. It has a data folder and a PostgreSQL
dump with a row in every table that the product fills, and beside each what its API answered.
"""

import gzip
import json
import re
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from chaosstudio.data.jsondata import leaves, value_at
from chaosstudio.domain.limits import Limits
from chaosstudio.engine.file.setup import Setup
from tests.released.surface import surface
from tests.support.api import Api, Run, http
from tests.support.processes import MODES, chaosstudio, environment

FIXTURES = Path(__file__).with_name("format_1")
FOLLOW_THE_CLOCK = {"budget", "status", "objective_results"}
"""A monitor's fields that look at the last so many days."""
PORT = re.compile(r":\d+(?=/(?:chaos-studio|runs|experiments|explorations|monitors|registry))")
MISLEADING = re.compile(r'(?<="sentence": ")Let ([^"]*?) through, then')
"""A sentence that read as if its fault spared the calls that it hits. It has been corrected."""
CACHES = {"comparison_export", "experiments_packet", "exploration_gapreport"}


def unzipped(name):
    return json.loads(gzip.decompress((FIXTURES / name).read_bytes()))


@pytest.fixture(scope="module")
def upgraded(pytestconfig):
    """A studio that runs on the released data, with what was known of it."""
    mode = pytestconfig.getoption("--mode")
    known, home = unzipped(f"{mode}.json.gz"), pytestconfig.studio.home / "released"
    home.mkdir()
    home.parent.chmod(0o755)  # PostgreSQL's own user has to reach it.
    studio = MODES[mode](home, settings=known.get("settings"))

    def fill():
        if mode == "embedded":
            with tarfile.open(FIXTURES / "data_folder.tar.xz") as folder:
                folder.extractall(home)
        else:
            restored = chaosstudio("restore", FIXTURES / "postgres.dump", **studio.settings)
            assert restored.returncode == 0, restored.stderr
        run = known["active_run"] if mode == "embedded" else ""
        command = [sys.executable, Path(__file__).with_name("open_rows.py"), known["url_key"], run]
        known["opened"] = json.loads(
            subprocess.check_output(command, env=environment(studio.settings))
        )

    studio.before_migrating = fill
    with studio:
        yield studio, Api(studio.url, known["api_key"]), known
    assert "Traceback" not in studio.log, studio.log


def lost_from(before, now):
    """The places where a value is gone or has changed, apart from the port and that sentence."""
    before, now = (json.loads(PORT.sub("", json.dumps(data))) for data in (before, now))
    corrected = json.loads(MISLEADING.sub(r"On \1, let the tool run, then", json.dumps(before)))
    return [
        at
        for at, value in leaves(before)
        if value_at(now, at) not in (value, value_at(corrected, at))
    ]


@pytest.mark.both_modes
def test_every_row_and_every_secret_opens(upgraded, pytestconfig):
    *_, known = upgraded
    before, now = known["rows"], known["opened"]["rows"]

    assert [t for t in now.keys() & before.keys() - CACHES if now[t] < before[t]] == []
    assert {t for t in before.keys() - now.keys() if before[t]} == {"cache", "django_migrations"}
    assert known["opened"]["has_plan"] == (pytestconfig.getoption("--mode") == "embedded")


@pytest.mark.both_modes
def test_the_api_answers_as_it_did(upgraded):
    studio, api, known = upgraded

    masked = json.dumps(known["answers"]).replace(known["url_key"], "[redacted]")
    for path, answer in json.loads(masked).items():
        varying = FOLLOW_THE_CLOCK if path.startswith("/monitors") else ()
        kept = {name: value for name, value in answer.items() if name not in varying}
        assert lost_from(kept, api.get(path)) == [], path
    assert len(api.get(f"/runs/{known['active_run']}/events")["results"]) == 4
    assert http.get(studio.url + known["shared"]).status_code == 200


@pytest.mark.both_modes
def test_a_key_in_a_url_has_moved_to_the_vault(upgraded):
    _, api, known = upgraded

    [keyed] = [one for one in api.get("/scenarios")["results"] if one["name"] == "Keyed"]

    assert not known["opened"]["has_text"]
    assert api.ok("PUT", f"/scenarios/{keyed['id']}", keyed)["targets"] == keyed["targets"]


def test_a_key_in_an_agents_url_moves_to_the_vault(tmp_path):
    with tarfile.open(FIXTURES / "data_folder.tar.xz") as folder:
        folder.extractall(tmp_path)
    agent = {"url": "https://agent.test/run?code=open-sesame", "headers": {}, "timeout_s": 60}
    with closing(sqlite3.connect(tmp_path / "studio.sqlite3")) as database, database:
        [(pk, spec)] = database.execute("SELECT id, spec FROM monitors_monitor LIMIT 1")
        keyed = json.dumps(json.loads(spec) | {"agent": agent}).encode()
        database.execute("UPDATE monitors_monitor SET spec = ? WHERE id = ?", (keyed, pk))
    show = (
        "from apps.monitors.models import Monitor; "
        f"one = Monitor._base_manager.get(pk='{pk}'); "
        "print(one.spec.agent.url, one.secrets.agent_url)"
    )

    assert chaosstudio("manage", "migrate", HOME=tmp_path).returncode == 0

    shown = chaosstudio("manage", "shell", "-v0", "-c", show, HOME=tmp_path).stdout
    assert shown.split() == ["https://agent.test/run?code=[redacted]", agent["url"]]
    assert b"open-sesame" not in (tmp_path / "studio.sqlite3").read_bytes()


def test_a_key_that_is_also_a_word_of_ours_damages_no_run(tmp_path):
    with tarfile.open(FIXTURES / "data_folder.tar.xz") as folder:
        folder.extractall(tmp_path)
    with closing(sqlite3.connect(tmp_path / "studio.sqlite3")) as database, database:
        for pk, packed in database.execute("SELECT id, scenario_spec FROM runs_run").fetchall():
            spec = json.loads(packed)
            spec["targets"][0] |= {"url": "https://shop.test/?token=status", "runner_only": ""}
            change = "UPDATE runs_run SET scenario_spec = ? WHERE id = ?"
            database.execute(change, (json.dumps(spec).encode(), pk))
    command = [sys.executable, Path(__file__).with_name("open_rows.py"), "token=status", ""]

    opened = json.loads(subprocess.check_output(command, env=environment({"HOME": tmp_path})))

    assert not opened["has_text"]


def test_only_what_a_file_made_still_follows_one(upgraded):
    _, api, _ = upgraded

    scenarios, profiles = (api.get(path)["results"] for path in ("/scenarios", "/profiles"))

    assert [one["name"] for one in scenarios if one["follows_file"]] == ["Refund in CI"]
    assert len(profiles) == 7
    for scenario in scenarios:
        assert api.get(f"/scenarios/{scenario['id']}/revisions")["results"][0]["differs_in"] == []


def test_an_export_has_all_that_it_had(upgraded):
    _, api, known = upgraded

    now = Run(api, api.get(f"/runs/{known['exported_run']}")).export().json()

    assert lost_from(unzipped("export.json.gz"), now) in ([], [("exported_at",)])


def test_a_benchmark_is_imported_whole(api):
    file = json.loads((FIXTURES / "benchmark.json").read_text())

    imported = api.post("/registry/import", file)

    assert lost_from(file, api.get(f"/registry/{imported['id']}/export.json")) == []


def test_an_experiment_file_opens():
    file = Setup(FIXTURES / "chaos.yaml", {"SHOP_URL": "http://shop.test/mcp"}, Limits()).file

    assert (file.trials, len(file.verifiers), len(file.profiles[0].injections)) == (3, 2, 3)


def test_no_route_field_flag_setting_or_key_has_gone(api):
    released = set((FIXTURES / "surface.txt").read_text().splitlines())

    assert released - surface(yaml.safe_load(api.request("GET", "/schema").text)) == set()
