"""The hooks, options and fixtures that pytest loads."""

from collections.abc import Generator, Iterator

import pytest

from pytest_chaosstudio.deadline import Deadline
from pytest_chaosstudio.experiment import Experiment
from pytest_chaosstudio.fixture import Chaos
from pytest_chaosstudio.runner import Runner, RunnerFailed, find_program

_RUNNER = pytest.StashKey[Runner]()
_CANNOT_START = pytest.StashKey[str]()
_DEADLINE = pytest.StashKey[Deadline]()
_EXPERIMENT = pytest.StashKey[Experiment]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("chaos", "Chaos Studio")
    about_program = "The chaosstudio program. By default, the one on the PATH."
    group.addoption("--chaosstudio", metavar="PATH", help=about_program)
    group.addoption("--chaos-only", action="append", metavar="NAME", help="Just this profile.")
    group.addoption("--chaos-trials", type=int, metavar="N", help="Runs per profile.")
    group.addoption("--chaos-seed", type=int, metavar="N", help="The seed of the first trial.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "chaos(*profiles, task, trials, seed, timeout_s, file): run the test once clean, and then "
        "under each preset or profile, for Chaos Studio to judge",
    )


def pytest_unconfigure(config: pytest.Config) -> None:
    _stop_runner(config)


def _runner(config: pytest.Config) -> Runner:
    """Return this process's runner, which is started when it is first needed."""
    if _CANNOT_START in config.stash:
        raise RunnerFailed(config.stash[_CANNOT_START])
    if _RUNNER not in config.stash:
        try:
            config.stash[_RUNNER] = Runner(find_program(config.getoption("chaosstudio")))
            config.stash[_RUNNER].check_protocol()
        except RunnerFailed as failure:
            config.stash[_CANNOT_START] = str(failure)
            raise
    return config.stash[_RUNNER]


def _stop_runner(config: pytest.Config) -> None:
    if _RUNNER in config.stash:
        config.stash[_RUNNER].close()
        del config.stash[_RUNNER]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if not item.get_closest_marker("chaos") or item.config.getoption("setuponly", False):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    item.stash[_EXPERIMENT] = experiment = Experiment(item, lambda: _runner(item.config))
    try:
        reports = experiment.run(nextitem)
    finally:
        del item.stash[_EXPERIMENT]
        if not experiment.has_ended:  # The next test gets a new one.
            _stop_runner(item.config)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    experiment = item.stash.get(_EXPERIMENT, None)
    if experiment and experiment.deadline:
        item.config.stash[_DEADLINE] = experiment.deadline
        with experiment.deadline.enforced():
            return (yield)
    if item.get_closest_marker("chaos"):  # It would pass with no fault and no verdict.
        pytest.fail("@pytest.mark.chaos: another plugin is running this test.", pytrace=False)
    return (yield)


def pytest_enter_pdb(config: pytest.Config) -> None:
    if deadline := config.stash.get(_DEADLINE, None):
        deadline.lift()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield  # For a unittest case, this is what fills in the exception.
    if (experiment := item.stash.get(_EXPERIMENT, None)) and call.when != "teardown":
        experiment.error = experiment.error or (call.excinfo and call.excinfo.value)
    return report


@pytest.fixture(autouse=True)
def _chaos_run(request: pytest.FixtureRequest) -> Iterator[Chaos | None]:
    """Begin the run ahead of the test's other fixtures, so that they see its variables."""
    __tracebackhide__ = True
    if (experiment := request.node.stash.get(_EXPERIMENT, None)) is None:
        yield None
        return
    with pytest.MonkeyPatch.context() as variables:
        yield experiment.begin_run(variables)


@pytest.fixture
def chaos(_chaos_run: Chaos | None, request: pytest.FixtureRequest) -> Chaos:
    """This run's endpoints, a wrapper for functions, and the place for the agent's answer."""
    if request.config.getoption("setuponly", False):
        pytest.skip("With --setup-only there is no run.")
    if _chaos_run is None:
        advice = 'Mark this test, as with @pytest.mark.chaos("standard"), to use `chaos`.'
        pytest.fail(advice, pytrace=False)
    return _chaos_run


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    lines = []
    for outcome in ("passed", "failed", "xfailed"):
        for report in terminalreporter.stats.get(outcome, ()):
            if "chaos_url" in (known := dict(getattr(report, "user_properties", ()))):
                score = "-" if known["chaos_score"] is None else f"{known['chaos_score']:g}"
                about = f"{known['chaos_label']}, score {score}"
                lines.append(f"{report.nodeid}: {about}. {known['chaos_url']}")
    if lines:
        terminalreporter.section("Chaos Studio")
        for line in lines:
            terminalreporter.line(line)
