import pytest
from django_scopes import scope

from tests.support.shop import FACTS, TASK


@pytest.fixture
def scenario(api, shop):
    """Makes a scenario for the sample shop."""

    def make(**fields):
        return api.scenario(shop.url, **{"task": TASK, "tools": FACTS, **fields})

    return make


@pytest.fixture
def in_workspace(api):
    """Lets the test reach the rows of the API client's workspace."""
    with scope(workspace=api.workspace):
        yield
