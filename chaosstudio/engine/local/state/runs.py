"""Giving each run its copy of the `state` folder, and reading how the run left it."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.base_models import Invalid
from chaosstudio.domain.state import EndState, StateNoise
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.file.state import targets_on_state
from chaosstudio.engine.local.state.changes import changes_between
from chaosstudio.engine.local.state.copies import copy_of, private_fixtures


class RunStates:
    """The copies of one experiment. With no `fixtures`, there are none."""

    def __init__(self, setup: Setup, fixtures: Path | None) -> None:
        self._setup, self._fixtures = setup, fixtures
        self._started_at: dict[str, float] = {}

    @contextmanager
    def copy_for(self, run_id: str) -> Iterator[None]:
        """Make the run's copy, which the setup gives as CHAOS_STATE while the block lasts."""
        if self._fixtures is None:
            yield
            return
        with copy_of(self._fixtures) as copy:
            self._setup.state_copies[run_id], self._started_at[run_id] = copy, time.time()
            try:
                yield
            finally:
                del self._setup.state_copies[run_id], self._started_at[run_id]

    def end_state(
        self, run_id: str, redactor: Redactor, noise: tuple[StateNoise, ...] | None
    ) -> EndState | None:
        if self._fixtures is None:
            return None
        setup = self._setup
        about_the_run = {
            "noise": noise,
            "targets": targets_on_state(setup.file, setup.command),
            "started_at": self._started_at[run_id],
            "ended_at": time.time(),
            "utc_offset_s": time.localtime().tm_gmtoff,
        }
        found = changes_between(self._fixtures, setup.state_copies[run_id], redactor)
        return found.model_copy(update=about_the_run)


@contextmanager
def run_states(setup: Setup) -> Iterator[RunStates]:
    """Read the user's folder, once for all runs. Raises ConfigError if it cannot be copied."""
    with ExitStack() as stack:
        fixtures = None
        try:
            if setup.state_folder:
                fixtures = stack.enter_context(private_fixtures(setup.state_folder, setup.limits))
        except Invalid as invalid:
            setup.refuse(invalid.fields)
        yield RunStates(setup, fixtures)
