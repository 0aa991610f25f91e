"""Run a test of an AI agent with its tools failing, and have Chaos Studio judge it.

This package decides nothing. It starts the installed `chaosstudio`, and runs the test whenever that
asks for a run.

- `plugin` has pytest's hooks, and `experiment` the runs of one marked test.
- `deadline` stops a run that hangs.
- `runner` starts `chaosstudio` and speaks to it.
- `fixture` is what a test gets as `chaos`.
- `wrapping` leads a function's calls through the proxy, and `values` converts their data.
"""

from pytest_chaosstudio.fixture import Chaos
from pytest_chaosstudio.wrapping import ToolError

__all__ = ["Chaos", "ToolError"]
