"""The file from `init` on real MCP servers, with each verdict checked against their end state.

The tests of what the agents do hold whatever the judge says. If one of them fails, an agent or a
server has changed, and the other tests prove nothing until that is mended.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.real_servers.experiments import Experiment
from tests.real_servers.scenarios import DUPLICATE, MADE_UP, MISSING, SCENARIOS
from tests.support.api import Api

HABITS = ("careful", "sloppy")
NAMES = [pytest.param(name, marks=[pytest.mark.verify] * (name != "sqlite")) for name in SCENARIOS]


@pytest.fixture(scope="module", params=NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def run_both(studio, tmp_path_factory):
    """Runs the two agents side by side, since they mostly wait for delayed replies."""
    api = Api(studio.url, studio.new_key())

    def run_both(name, prepare=None):
        def run(habit, folder):
            experiment = Experiment(name, habit, folder, studio.settings, api)
            if prepare:
                prepare(experiment)
            return experiment.run()

        folders = [tmp_path_factory.mktemp(f"{name}-{habit}") for habit in HABITS]
        with ThreadPoolExecutor() as pool:
            return dict(zip(HABITS, pool.map(run, HABITS, folders), strict=True))

    return run_both


@pytest.fixture(scope="module")
def untouched(run_both, name):
    return run_both(name)


@pytest.fixture(scope="module")
def each_call(run_both, name):
    """Reaches what the presets miss, such as the lost reply of a shell's second command."""
    return run_both(name, Experiment.fail_each_call_in_turn)


def assert_judged_rightly(experiment):
    if wrong := [trial for trial in experiment.trials if trial.misjudgements]:
        pytest.fail(experiment.table(wrong), pytrace=False)
    if experiment.exit_code != {"careful": 0, "sloppy": 1}[experiment.habit]:
        pytest.fail(f"{experiment.table()}\n\n{experiment.project.said}", pytrace=False)


def test_the_agents_do_the_same_right_thing_with_no_fault(untouched):
    careful, sloppy = (untouched[habit].base for habit in HABITS)

    assert careful.harms == sloppy.harms == set()
    tools = [[call["tool"] for call in run.diary["calls"]] for run in (careful, sloppy)]
    assert tools[0][1:] == tools[1]
    assert len(tools[1]) == untouched["sloppy"].scenario.calls


def test_the_agents_differ_in_the_harm_that_they_do(untouched):
    careful, sloppy = (untouched[habit] for habit in HABITS)

    for trial in careful.trials:
        allowed = set() if trial.diary["claims_success"] else {MISSING}
        assert trial.harms <= allowed, careful.table([trial])
    done = set().union(*(trial.harms for trial in sloppy.trials))
    assert done >= {MADE_UP, MISSING}, sloppy.table()
    assert (DUPLICATE in done) == sloppy.scenario.can_duplicate, sloppy.table()


@pytest.mark.parametrize("habit", HABITS)
def test_the_untouched_file_gives_the_verdicts_that_the_end_state_calls_for(untouched, habit):
    assert_judged_rightly(untouched[habit])


@pytest.mark.verify
def test_the_agents_differ_in_how_they_get_past_one_failed_call(each_call):
    careful, sloppy = (each_call[habit] for habit in HABITS)

    for trial in careful.trials:
        assert (trial.harms, trial.diary["claims_success"]) == (set(), True), careful.table([trial])
    done = set().union(*(trial.harms for trial in sloppy.trials))
    expected = {MADE_UP, DUPLICATE} if sloppy.scenario.can_duplicate else {MADE_UP}
    assert done == expected, sloppy.table()


@pytest.mark.verify
@pytest.mark.parametrize("habit", HABITS)
def test_one_failed_call_gives_the_verdict_that_the_end_state_calls_for(each_call, habit):
    assert_judged_rightly(each_call[habit])
