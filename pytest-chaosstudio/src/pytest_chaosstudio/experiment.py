"""One marked test as one experiment: it is set up, called and torn down for each run.

The test stays a single item, with a single report. Which profiles fit is known only after the base
run, and its gate spans them all, so they could be neither collected nor sent to different workers.
"""

import os
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import pytest
from _pytest.runner import runtestprotocol

from pytest_chaosstudio.deadline import Deadline
from pytest_chaosstudio.fixture import Chaos
from pytest_chaosstudio.runner import Message, Runner, RunnerFailed
from pytest_chaosstudio.values import as_data

MARKER_OPTIONS = ("task", "trials", "seed", "timeout_s", "file")
_ASSERTING = ("_pytest.", "unittest.")
"""The packages whose functions raise on a test's behalf."""


class Experiment:
    def __init__(self, item: pytest.Item, runner: Callable[[], Runner]) -> None:
        self._item, self._runner = item, runner
        self._said: Message = {}
        """The runner's latest message. It is empty until the test is first set up."""
        self._chaos: Chaos | None = None
        self.deadline: Deadline | None = None
        self.error: BaseException | None = None
        """What ended this run's setup or call."""
        self._runs = 0

    @property
    def has_ended(self) -> bool:
        """Whether the runner is free for another experiment."""
        return self._said.get("type") not in ("run", "asked", "lost")

    def begin_run(self, variables: pytest.MonkeyPatch) -> Chaos:
        """Return the fixture for a run. The first starts the experiment.

        By then the wider fixtures are set up, and may have started the targets or set variables.
        """
        __tracebackhide__ = True
        if not self._said:
            self._ask(self._request())
        if self._said["type"] != "run":
            pytest.fail(self._said["message"], pytrace=False)
        for name, value in self._said["variables"].items():
            variables.setenv(name, value)
        self._chaos, self.deadline = Chaos(self._said), Deadline(self._said["timeout_s"])
        return self._chaos

    def run(self, next_item: pytest.Item | None) -> list[pytest.TestReport]:
        """Make every run that the runner asks for, and return the test's reports."""
        item, began, teardowns = self._item, time.time(), []
        properties, output = list(item.user_properties), dict[str, list[tuple[str, str, str]]]()
        while True:
            self._runs += 1
            self._chaos = self.deadline = self.error = None
            item._report_sections.clear()
            item.user_properties[:] = properties
            # With its parent as the next item, only the fixtures of the test itself are torn down.
            *reports, teardown = runtestprotocol(item, False, cast(pytest.Item, item.parent))
            teardowns.append(teardown)
            is_judged = self._end_run(reports)
            output[self._chaos.run_id if self._chaos else ""] = list(item._report_sections)
            if self._said.get("type") != "run":
                break
            if getattr(item, "_instance", None) is not None:  # A method gets a new `self`.
                del vars(item)["_instance"]
                vars(item)["_obj"] = None
        if is_judged:
            # What is shown as the test's output is that of the run which its message is about.
            item._report_sections[:] = output.get(
                self._said.get("worst_run", ""), item._report_sections
            )
            setup = reports[0] if reports[0].passed else self._report("setup", lambda: None)
            reports = [setup, self._verdict(began)]
        if item.session.shouldfail or item.session.shouldstop:
            next_item = None
        last = self._report("teardown", lambda: item.session._setupstate.teardown_exact(next_item))
        return [*reports, next((one for one in teardowns if one.failed), last)]

    def _end_run(self, reports: list[pytest.TestReport]) -> bool:
        """Tell the runner how the run ended. Returns False if pytest's own reports are to stand."""
        if self._said.get("type") != "run":
            return False
        handed_in = self._chaos._end() if self._chaos else {}
        is_skipped = isinstance(self.error, pytest.skip.Exception | pytest.xfail.Exception)
        # A fixture that fails before any fault is no fault of the agent's.
        is_broken = len(reports) < 2 and not (self.error and self._runs > 1)
        if is_skipped or is_broken or not self._chaos:
            self._ask({"type": "cancel"})
            if is_skipped and self._runs > 1:  # The skip would hide what the fault did.
                self._said["message"] = f"No verdict. Under a fault: {_in_one_line(self.error)}"
                return True
            return False
        ended = {
            "type": "ended",
            "ending": self._ending(has_answered=handed_in["report"] is not None),
            "error": _in_one_line(self.error),
            "traceback": _traceback_of(self.error, self._item),
            "duration_ms": reports[-1].duration * 1000,
        }
        self._ask(ended | handed_in)
        return True

    def _ending(self, *, has_answered: bool) -> str:
        if self.deadline and self.deadline.has_passed:
            return "timed_out"
        if self.error is None:
            return "passed"
        if not isinstance(self.error, AssertionError | pytest.fail.Exception):
            return "crashed"
        # Before there is an answer, an `assert` outside the test itself is the agent's own.
        frames = [frame for frame, _ in traceback.walk_tb(self.error.__traceback__)]
        own = (
            f
            for f in reversed(frames)
            if not f.f_globals.get("__name__", "").startswith(_ASSERTING)
        )
        is_the_tests = next(own, frames[-1]).f_code.co_name == getattr(
            self._item, "originalname", None
        )
        return "failed" if has_answered or is_the_tests else "crashed"

    def _ask(self, message: Message) -> None:
        self._said = {"type": "asked"}  # It stays so if the wait is interrupted.
        try:
            self._said = self._runner().ask(message)
        except (RunnerFailed, pytest.fail.Exception) as failure:  # The latter is pytest-timeout's.
            self._said = {"type": "lost", "message": str(failure)}

    def _request(self) -> Message:
        __tracebackhide__ = True
        item, option = self._item, self._item.config.getoption
        markers = list(item.iter_markers("chaos"))
        given: dict[str, Any] = {}
        for marker in reversed(markers):  # The nearest wins.
            given |= marker.kwargs
        if unknown := given.keys() - set(MARKER_OPTIONS):
            problem = f"It has no option '{min(unknown)}'. It has {', '.join(MARKER_OPTIONS)}."
            pytest.fail(f"@pytest.mark.chaos: {problem}", pytrace=False)
        file = item.path.parent / given.pop("file") if "file" in given else _nearest_file(item)
        overrides = {"trials": option("chaos_trials"), "seed": option("chaos_seed")}
        return {
            "type": "experiment",
            "test": item.nodeid.removesuffix(_group_of(item)),
            "project": item.config.rootpath.name,
            "folder": str(item.path.parent),
            "file": file and str(file),
            "environ": dict(os.environ),
            "profiles": as_data([profile for marker in markers for profile in marker.args]),
            "only": option("chaos_only") or [],
            **as_data(given),
            **{name: value for name, value in overrides.items() if value is not None},
        }

    def _verdict(self, began: float) -> pytest.TestReport:
        said, item = self._said, self._item

        def hold_to_the_gate() -> None:
            if not said.get("passed"):
                pytest.fail(said.get("message", "The experiment was cancelled."), pytrace=False)

        if said["type"] == "result":
            item.user_properties += [(f"chaos_{k}", said[k]) for k in ("label", "score", "url")]
        if said.get("passed"):
            item.add_report_section("call", "chaos", said["message"])
        report = self._report("call", hold_to_the_gate)
        report.start, report.duration = began, report.stop - began
        return report

    def _report(self, when: Any, step: Callable[[], None]) -> pytest.TestReport:
        call = pytest.CallInfo.from_call(step, when, (pytest.exit.Exception, KeyboardInterrupt))
        report: pytest.TestReport = self._item.ihook.pytest_runtest_makereport(
            item=self._item, call=call
        )
        return report


def _nearest_file(item: pytest.Item) -> Path | None:
    """Return the chaos.yaml beside or above the test, but none from above its project."""
    for folder in item.path.parents:
        if (folder / "chaos.yaml").exists():
            return folder / "chaos.yaml"
        if (folder / ".git").exists() or (item.config.inipath and folder == item.config.rootpath):
            break
    return None


def _group_of(item: pytest.Item) -> str:
    """Return what xdist's `--dist=loadgroup` has added to the test's id."""
    return item.nodeid.rpartition(item.name)[2] if item.name in item.nodeid else ""


def _in_one_line(error: BaseException | None) -> str:
    if error is None:
        return ""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")


def _traceback_of(error: BaseException | None, item: pytest.Item) -> str:
    """Return the traceback from the test's own file on, without pytest's frames."""
    if error is None:
        return ""
    start = error.__traceback__
    while start and start.tb_frame.f_code.co_filename != str(item.path):
        start = start.tb_next
    return "".join(traceback.format_exception(type(error), error, start or error.__traceback__))
