import pytest
from django_scopes import scope

from tests.support.visitor import Visitor, session_of


@pytest.fixture
def in_workspace(api):
    """Lets the test reach the rows of the API client's workspace."""
    with scope(workspace=api.workspace):
        yield


@pytest.fixture
def member(studio, api):
    """Makes a signed-in member of the API client's workspace."""
    return lambda role="owner": Visitor(studio.url, session_of(api.workspace, role))
