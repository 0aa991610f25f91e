import pytest

from tests.support.api import Api
from tests.support.project import Project


@pytest.fixture
def project(tmp_path, studio, shop):
    """It stores into the data of the studio that is running."""
    return Project(tmp_path, shop.url, studio.settings)


@pytest.fixture
def default_api(studio):
    """For the workspace that an embedded run stores into."""
    from apps.workspaces.keys import create_api_key
    from apps.workspaces.operator import workspace_named

    workspace = workspace_named("default")
    return Api(studio.url, create_api_key(workspace=workspace, name="Test"), workspace)
