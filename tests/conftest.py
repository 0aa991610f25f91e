"""Every test process has one real studio, and shares its database and settings.

With `--mode=rules` it has none, and no Django.
"""

import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from chaosstudio.cli.studio import load_django
from chaosstudio.demo.shop import Shop, serving
from tests.support.api import Api
from tests.support.model import FakeModel
from tests.support.processes import MODES
from tests.support.refund_policies import careful
from tests.support.scripted_model import ScriptedModel
from tests.support.service import Service
from tests.support.shop import FACTS, TASK
from tests.support.wire import Wire

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

SLOW = (
    "browser",
    "cli",
    "diagnosis",
    "engine",
    "examples",
    "monitoring",
    "operations",
    "pytest_plugin",
    "quick_starts",
    "real_servers",
    "released",
    "search",
    "tests",
)
"""These folders go first, so that no process is left to run one alone at the end."""
ON_A_CLUSTER = {"both_modes", "cluster_only"}
SETTINGS = {"METRICS_TOKEN": "for-the-tests"}


def pytest_addoption(parser):
    parser.addoption("--mode", choices=[*MODES, "rules"], default="embedded")
    parser.addoption("--examples", type=int, default=25, help="made-up requests per operation")


def pytest_configure(config):
    gc.set_threshold(50_000)  # By default, it would search the many imported modules too often.
    for name in [name for name in os.environ if name.startswith("CHAOSSTUDIO_")]:
        del os.environ[name]
    # Each HTTP client reads all of a bundle of roots, but of their folder only what it needs.
    if os.environ.get("SSL_CERT_DIR") == str(Path(os.environ.get("SSL_CERT_FILE", "")).parent):
        os.environ.pop("SSL_CERT_FILE", None)
    if config.getoption("--mode") == "rules":
        sys.modules["django"] = None  # Importing it now fails.
        return
    home = Path(tempfile.mkdtemp(prefix="chaosstudio-test-"))
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    config.studio = studio = MODES[config.getoption("--mode")](home, settings=SETTINGS)
    derived_by_up = {
        "PUBLIC_URL": studio.url,
        "PROXY_URL": studio.proxy_url,
        "EGRESS_ALLOW": "127.0.0.0/8",
    }
    for name, value in {**studio.settings, **derived_by_up}.items():
        os.environ[f"CHAOSSTUDIO_{name}"] = str(value)
    load_django()


def pytest_ignore_collect(collection_path, config):
    """A cluster's pass does not import the files that have nothing for it."""
    if config.getoption("--mode") == "cluster" and collection_path.match("test_*.py"):
        source = collection_path.read_text()
        return not any(mark in source for mark in ON_A_CLUSTER) or None
    return None


def pytest_collection_modifyitems(config, items):
    def runs_in_this_mode(item):
        marks = {mark.name for mark in item.iter_markers()}
        if config.getoption("--mode") == "rules":
            return "studio" not in item.fixturenames
        if config.getoption("--mode") == "embedded":
            return "cluster_only" not in marks
        return bool(marks & ON_A_CLUSTER)

    config.hook.pytest_deselected(items=[item for item in items if not runs_in_this_mode(item)])
    items[:] = sorted(
        filter(runs_in_this_mode, items), key=lambda i: i.path.parent.name not in SLOW
    )


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def studio(pytestconfig):
    from django.db import connection

    with pytestconfig.studio as running:
        yield running
        connection.close()
    assert "Traceback" not in running.log, running.log


@pytest.fixture(scope="session")
def new_api(studio):
    """Makes a client for a new workspace."""
    from apps.workspaces.keys import create_api_key
    from apps.workspaces.models import Workspace

    def make():
        workspace = Workspace.objects.create(name="Payments team")
        return Api(studio.url, create_api_key(workspace=workspace, name="Test"), workspace)

    return make


@pytest.fixture
def api(new_api):
    return new_api()


@pytest.fixture(scope="session")
def _served_shop():
    shop = Shop()
    with serving(shop.app()) as origin:
        shop.url = f"{origin}/mcp"
        yield shop


@pytest.fixture
def shop(_served_shop):
    _served_shop.reset()
    return _served_shop


@pytest.fixture(scope="session")
def _served_wire():
    wire = Wire()
    with serving(wire) as wire.origin:
        yield wire


@pytest.fixture
def wire(_served_wire):
    _served_wire.reset()
    return _served_wire


@pytest.fixture
def model():
    fake = FakeModel()
    with serving(fake) as fake.origin:
        yield fake


@pytest.fixture(scope="session")
def _served_llm():
    with serving(scripted := ScriptedModel()) as scripted.origin:
        yield scripted


@pytest.fixture
def llm(_served_llm):
    """A model that uses function tools, with care unless its `policy` is replaced."""
    _served_llm.reset(careful)
    return _served_llm


@pytest.fixture
def service():
    running = Service()
    with serving(running) as running.origin:
        yield running


@pytest.fixture
def scenario(api, shop):
    """Makes a scenario for the sample shop."""

    def make(**fields):
        return api.scenario(shop.url, **{"task": TASK, "tools": FACTS, **fields})

    return make
