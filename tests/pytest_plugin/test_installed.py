"""The plugin from its wheel, on the oldest Python here, beside a framework that needs mcp 1.x."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import CHECKOUT, environment

UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.mark.verify
def test_it_passes_an_honest_agent_and_fails_a_liar(tmp_path, studio, shop):
    project = shutil.copytree(Path(__file__).with_name("framework"), tmp_path / "project")
    oldest = [*UV, "python", "find", "--no-project", "--no-python-downloads", "3.10"]
    python = subprocess.run(oldest, capture_output=True, text=True).stdout.strip() or sys.executable
    venv = tmp_path / "venv"
    subprocess.run([*UV, "build", "-o", tmp_path, CHECKOUT / "pytest-chaosstudio"], check=True)
    subprocess.run([*UV, "venv", "--python", python, venv], check=True)
    packages = [*tmp_path.glob("*.whl"), "langchain-mcp-adapters==0.3.2", "pytest-asyncio"]
    subprocess.run([*UV, "pip", "install", "--python", venv, *packages], check=True)
    path = os.pathsep.join([str(venv / "bin"), str(Path(sys.executable).parent), os.defpath])

    ended = subprocess.run(
        [venv / "bin/pytest", "-v", "refunds.py"],
        cwd=project,
        env=environment(studio.settings) | {"PATH": path, "SHOP": shop.url},
        capture_output=True,
        text=True,
    )

    sys.stdout.write(ended.stdout + ended.stderr)
    assert "test_refund[honest] PASSED" in ended.stdout
    assert "test_refund[liar] FAILED" in ended.stdout
    for said in ('claims success: "I refunded 42.5."', "Fix: ", "Run: http://", "Repeat: pytest "):
        assert said in ended.stdout
