import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.processes import MODES


@pytest.fixture(scope="module")
def own_studio(request):
    """A studio that the module may break, with the module's SETTINGS."""
    home = Path(tempfile.mkdtemp(prefix="chaosstudio-test-"))
    start = MODES[request.config.getoption("--mode")]
    with start(home, settings=request.module.SETTINGS) as studio:
        yield studio
    shutil.rmtree(home, ignore_errors=True)
