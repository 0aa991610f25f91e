import pytest

from tests.support.browser import open_tab, running_chromium
from tests.support.visitor import session_of


@pytest.fixture(scope="module")
def chromium():
    with pytest.MonkeyPatch.context() as patch, running_chromium() as browser:
        # Playwright keeps an event loop in this thread, though nothing else ever runs in it.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield browser


@pytest.fixture
def stranger(chromium, studio):
    with open_tab(chromium, studio.url) as tab:
        yield tab


@pytest.fixture
def tab(chromium, studio, api):
    """An owner of the API client's workspace."""
    with open_tab(chromium, studio.url, session_of(api.workspace, "owner")) as tab:
        yield tab
