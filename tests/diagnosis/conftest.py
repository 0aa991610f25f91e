import pytest

from tests.support.visitor import Visitor, session_of


@pytest.fixture
def editor(studio, api):
    return Visitor(studio.url, session_of(api.workspace, "editor"))
