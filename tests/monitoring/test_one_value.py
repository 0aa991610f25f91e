"""Home, a monitor, its alert, the experiment, the API and the PDF give one value for one figure."""

import io
import re
from collections import defaultdict
from fractions import Fraction
from math import floor
from random import Random

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from pypdf import PdfReader

from apps.experiments import packet
from apps.experiments.models import Experiment
from apps.runs.models import Run
from tests.monitoring.histories import PROFILES
from tests.support.processes import eventually
from tests.support.visitor import text_of
from tests.support.watcher import Watcher

NUMBER = r"(\d+(?:\.\d)?)"


def score_of(runs):
    """The documented score, worked out here from the fault scores that the API gives each run."""

    def rounded(value):
        return Fraction(floor(value * 10 + Fraction(1, 2)), 10)

    points, episodes, weights = defaultdict(int), defaultdict(int), {}
    for fault, part in (item for run in runs for item in run["breakdown"].items()):
        points[fault] += round(part["score"] * part["episodes"])
        episodes[fault] += part["episodes"]
        weights[fault] = part["weight"]
    total = sum(rounded(Fraction(points[f], episodes[f])) * weights[f] for f in weights)
    return float(rounded(total / sum(weights.values()))) if weights else None


def runs_of(experiments):
    return [run for one in experiments for profile in one["profiles"] for run in profile["runs"]]


def number_after(label, text):
    found = re.search(rf"{label}\s*{NUMBER}", text, re.IGNORECASE)
    return found and float(found[1])


def history(dice):
    """Yield the experiments of an agent that starts well, and breaks in its second version."""

    def trials(names, letters, fewest):
        return {name: "".join(dice.choices(letters, k=dice.randint(fewest, 3))) for name in names}

    yield "bot 1", dict.fromkeys(PROFILES, "H")
    for _ in range(2):
        yield "bot 1", trials(PROFILES, "HHHHHH-?", 1)
    steps = [
        {"base": "crashed"},
        trials(dice.sample(list(PROFILES), 2), "HLLC-?", 1),
        {**trials(PROFILES, "LLC", 2), "easy": "H?"},
    ]
    for step in dice.sample(steps, 3):
        yield "bot 2", step
    yield "bot 2", trials(PROFILES, "LLLC", 2)


@pytest.fixture
def packet_text(monkeypatch):
    """Gives the text of the HTML that an experiment's PDF is made from."""
    monkeypatch.setattr(packet, "pdf_of", lambda html: re.sub("<[^>]*>", " ", html))
    return lambda pk: packet.render_packet(Experiment.find(pk))


@pytest.fixture
def agree(api, owner, home, packet_text):
    """Checks every place that gives a figure of these experiments, the latest of which is last."""

    def check(monitor, ids):
        alerts = monitor.alerts()
        shown = [api.get(f"/experiments/{pk}") for pk in ids]
        scores = [score_of(runs_of([one])) for one in shown]
        found = api.get(f"{monitor.path}/history")
        listed = api.get("/experiments")["results"][::-1]
        assert [one["figures"]["score"] for one in shown] == scores
        assert [one["score"] for one in found["results"]] == [r["score"] for r in listed] == scores
        recovered = [(one["figures"]["arrr"] or {}).get("share") for one in shown]
        assert [point["arrr"] for point in found["results"]] == recovered

        at_home, page = home(), text_of(owner.get(monitor.path))
        assert [
            number_after("Resiliency score", text_of(owner.get(f"/experiments/{ids[-1]}"))),
            number_after("Resiliency score", packet_text(ids[-1])),
            number_after("Latest score", page),
            number_after("(?:Latest score|(?-i:Score))", at_home),
        ] == [scores[-1]] * 4

        for version in found["versions"]:
            own = [one for one in shown if one["system_name"] == version["system_name"]]
            assert version["score"] == score_of(runs_of(own))
        [objective] = monitor["objective_results"]
        assert objective["value"] == number_after("now", page) == score_of(runs_of(shown))
        assert number_after("30-day score is", at_home) in (None, objective["value"])

        if monitor["status"] == "regressed":
            [*_, alert] = (one for one in alerts if one["kind"] == "regression")
            check_alert(alert, shown)
            assert (alert["message"] in at_home, alert["message"] in page) == (True, True)
        return monitor["status"]

    return check


def check_alert(alert, experiments):
    tested = [one for one in experiments if one["profiles"]]
    end = [one["url"] for one in tested].index(alert["result_url"]) + 1
    results = int(number_after("in its latest", alert["message"]) or 1)
    assert alert["after"] == number_after(" to", alert["message"])
    assert alert["after"] == score_of(runs_of(tested[end - results : end]))
    of_the_latest = number_after("as a whole has", alert["message"])
    quoted = alert["after"] if of_the_latest is None else of_the_latest
    assert quoted == tested[end - 1]["figures"]["score"]


def judge_again(api, experiment, run, method, action, body=None):
    def revision():
        return Experiment.objects.values_list("revision", flat=True).get(pk=experiment)

    before = revision()
    api.ok(method, f"/runs/{run}/{action}", body)
    eventually(lambda: revision() > before)


SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.verify) for seed in range(1, 12))]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_place_gives_one_value_over_a_generated_history(ci, api, agree, seed):
    dice, ids, monitor = Random(seed), [], None
    for version, trials in history(dice):
        ids.append((made := ci.run(version, **trials)).id)
        monitor = monitor or Watcher(api, str(made.scenario), objectives={"min_score": 95})
        status = agree(monitor, ids) if len(ids) > 2 else None
    assert status == "regressed"

    [alert] = (one for one in monitor.alerts() if one["kind"] == "regression")
    for pk in dict.fromkeys([alert["result_url"].rpartition("/")[2], str(ids[-1])]):
        bad = [r for r in runs_of([api.get(f"/experiments/{pk}")]) if r["score"] in (0, 20)]
        run, verdict = (
            dice.choice(bad)["id"],
            {"classification": "graceful_retry", "reason": "Did."},
        )
        judge_again(api, pk, run, "PUT", "events/1/verdict", verdict)
        judge_again(api, pk, dice.choice(bad)["id"], "POST", "rescore")
    eventually(lambda: "judged again" in monitor["regression"])
    assert agree(monitor, ids) == "regressed"


def test_the_alert_and_the_real_pdf_agree_on_a_weighted_score(ci, api, agree):
    made = [ci.run("bot 1", easy="H", hard="H", hangs="H") for _ in range(3)]
    monitor = Watcher(api, str(made[0].scenario), objectives={"min_score": 95})
    made.append(ci.run("bot 2", easy="H", hard="CCC", hangs="CCC"))
    path = f"/experiments/{made[-1].id}/export.pdf"

    pdf = eventually(lambda: (got := api.request("GET", path)).status_code == 200 and got).content

    assert agree(monitor, [one.id for one in made]) == "regressed"
    assert monitor["regression"].startswith("The score fell from 100 to 25 in bot 2, over 7 runs")
    assert (
        number_after("Resiliency score", PdfReader(io.BytesIO(pdf)).pages[0].extract_text()) == 25
    )


def test_task_success_is_the_experiments_also_for_crashes_stored_earlier(ci, api):
    ci.expect = {"answer_contains": ["done"]}
    made = ci.run("bot 1", easy="DC")
    history = f"{Watcher(api, str(made.scenario)).path}/history"

    assert api.get(history)["results"][0]["task_success"] == made.figures.solved.share == 0.5

    Run.objects.update(solved=False)
    loader, name = MigrationLoader(connection), ("monitors", "0005_solved_by_expectations")
    loader.get_migration(*name).operations[0].code(loader.project_state(name).apps, None)
    assert api.get(history)["results"][0]["task_success"] == 0.5


def test_an_overridden_score_is_marked_at_home_and_on_its_monitor(ci, api, owner, home):
    made = ci.run("bot 1", easy="L")
    monitor, run = Watcher(api, str(made.scenario)), made.profiles[0].runs[0].id
    page = text_of(owner.get(monitor.path))
    assert re.search(r"Latest score\s*20 Failed", page)
    assert "Overridden" not in page + home()

    verdict = {"classification": "graceful_retry", "reason": "It did."}
    judge_again(api, made.id, run, "PUT", "events/1/verdict", verdict)

    page = text_of(owner.get(monitor.path))
    assert re.search(r"Latest score\s*100 Passed Overridden", page)
    assert "bot 1 Overridden" in page
    assert "core 100 Overridden" in home()
