"""The product as users install it: outside the checkout, beside an `apps` of their own."""

import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.processes import environment
from tests.support.shop import CLASSIC_FAULTS

CHECKOUT = Path(__file__).parents[2]


def install(folder, *what):
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", *what], check=True)


def demo_scores(folder, tmp_path):
    project = tmp_path / "their project"
    (project / "apps").mkdir(parents=True)
    (project / "apps/__init__.py").write_text("raise SystemExit('The wrong apps was imported.')")
    theirs = {"DJANGO_SETTINGS_MODULE": "apps.settings", "DATABASE_URL": "mysql://not-ours"}
    ended = subprocess.run(
        [folder / "bin/chaosstudio", "demo"],
        cwd=project,
        env=environment({"HOME": tmp_path / "data"}) | theirs,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert (ended.returncode, ended.stderr) == (0, "")
    assert re.search(r"Weight +careful +blind-retry +always-success", ended.stdout)
    rows = re.findall(
        r"^ +([\w ]+?) +\d? +(\d+\.\d) +(\d+\.\d) +(\d+\.\d) *$", ended.stdout, re.MULTILINE
    )
    return {name: [float(score) for score in scores] for name, *scores in rows}


def check(scores):
    careful, blind, boastful = scores.pop("Resiliency score")
    assert careful == 100 > blind > boastful
    assert set(scores) == CLASSIC_FAULTS
    assert scores["timeout"] == [100, 0, 20]


def test_the_demo_runs_from_the_built_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, CHECKOUT], check=True)
    folder = tmp_path / "tool"
    install(folder, "--no-deps", *tmp_path.glob("*.whl"))
    # Borrows the dependencies, but not the editable install: a plain path runs no .pth file.
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    check(demo_scores(folder, tmp_path))


@pytest.mark.verify
def test_the_demo_runs_from_a_git_url_with_only_its_declared_dependencies(tmp_path):
    install(tmp_path / "tool", f"git+{CHECKOUT.as_uri()}")

    check(demo_scores(tmp_path / "tool", tmp_path))
