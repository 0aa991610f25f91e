import pytest


@pytest.fixture
def read_only_key(api):
    from apps.workspaces.keys import create_api_key

    return create_api_key(workspace=api.workspace, name="Reader", can_write=False)
