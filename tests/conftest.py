"""Every test process has one real studio, and shares its database and settings."""

import os
import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from chaosstudio.cli.ports import free_ports
from chaosstudio.cli.studio import load_django
from chaosstudio.demo.shop import Shop, serving
from tests.support.api import Api
from tests.support.model import FakeModel
from tests.support.postgres import running_postgres
from tests.support.processes import Studio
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


def pytest_addoption(parser):
    parser.addoption("--database", choices=["sqlite", "postgresql"], default="sqlite")


def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith("CHAOSSTUDIO_")]:
        del os.environ[name]
    home = tempfile.mkdtemp(prefix="chaosstudio-test-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    *config.ports, config.postgres_port = free_ports(3)
    config.shared_settings = {"HOME": home}
    if config.getoption("--database") == "postgresql":
        url = f"postgresql://chaos@127.0.0.1:{config.postgres_port}/postgres"
        config.shared_settings["DATABASE_URL"] = url
    derived_by_up = {
        "PUBLIC_URL": f"http://127.0.0.1:{config.ports[0]}",
        "PROXY_URL": f"http://127.0.0.1:{config.ports[1]}",
        "EGRESS_ALLOW": "127.0.0.0/8",
    }
    for name, value in {**config.shared_settings, **derived_by_up}.items():
        os.environ[f"CHAOSSTUDIO_{name}"] = value
    load_django()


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

    shared = pytestconfig.shared_settings
    has_postgres = "DATABASE_URL" in shared
    with (
        running_postgres(pytestconfig.postgres_port) if has_postgres else nullcontext(),
        Studio(Path(shared["HOME"]), pytestconfig.ports, shared) as running,
    ):
        yield running
        connection.close()
    assert "Traceback" not in running.log, running.log


@pytest.fixture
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


@pytest.fixture
def scenario(api, shop):
    """Makes a scenario for the sample shop."""

    def make(**fields):
        return api.scenario(shop.url, **{"task": TASK, "tools": FACTS, **fields})

    return make
