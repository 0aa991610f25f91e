"""Packages from npm, installed once for each set of versions."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock


def node_modules(*packages):
    if not shutil.which("npm"):
        pytest.skip("Install Node.js and npm to run this test.")
    folder = Path(sys.prefix, "npm", hashlib.sha256(repr(packages).encode()).hexdigest()[:12])
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "done").exists():
            options = [
                "--prefix",
                folder,
                "--silent",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
            ]
            subprocess.run(["npm", "install", *options, *packages], check=True)
            (folder / "done").touch()
    return folder / "node_modules"
