"""A user's test suite, which the tests of the plugin copy and run."""

import json
import os
from pathlib import Path

import pytest


@pytest.fixture
def saw(request):
    """Keeps what a run saw, for the test outside."""

    def keep(*values):
        with Path(request.config.rootpath, "seen.jsonl").open("a") as file:
            file.write(json.dumps([request.node.name, *values]) + "\n")

    return keep


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def late_address():
    """As a fixture does that starts a server."""
    os.environ["SHOP"] = os.environ["THE_SHOP"]
