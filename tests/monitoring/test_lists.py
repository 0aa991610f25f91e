"""Many monitors at once, and the long lists of one."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.monitors.models import Alert, Monitor, Round
from apps.runs.models import Run
from tests.monitoring.histories import copies_of
from tests.support.watcher import HONEST, LYING, Watcher

pytestmark = pytest.mark.both_modes


def test_listed_monitors_each_count_only_what_they_follow(api, scenario, judged, in_workspace):
    made, other = scenario(), scenario()
    old = judged(made, "bot_a 1", **LYING)
    judged(made, "bot_a 2", **HONEST), judged(made, "botXa 1", **HONEST)
    Run.objects.filter(pk=old.id).update(judged_at=timezone.now() - timedelta(days=3))
    for where, name, days in [
        (made, "BOT", 30),
        (made, "bot_a", 30),
        (made, "", 1),
        (other, "", 9),
    ]:
        Watcher(api, where, system_name=name, objectives={"min_score": 80, "window_days": days})

    listed = api.get("/monitors")["results"][::-1]

    assert [
        (one["status"], one["budget"]["runs"], one["objective_results"][0]["value"])
        for one in listed
    ] == [("steady", 3, 73.3), ("learning", 2, 60), ("steady", 2, 100), ("learning", 0, None)]


def test_the_list_of_monitors_makes_no_more_queries_as_it_grows(api, scenario):
    client = Client(SERVER_NAME="localhost", headers={"Authorization": f"Bearer {api.key}"})

    def queries_with_more(monitors):
        for _ in range(monitors):
            Watcher(api, scenario(), emails=["ops@example.com"], objectives={"min_score": 80})
        with CaptureQueriesContext(connection) as made:
            assert client.get("/api/v1/monitors").status_code == 200
        return len(made)

    assert queries_with_more(1) == queries_with_more(3)


def test_a_monitors_results_versions_alerts_and_rounds_each_lead_to_the_rest(
    api, scenario, judged, owner, in_workspace
):
    first = judged(made := scenario(), "bot 0", **HONEST)
    copies_of(first.id, [{"system_name": f"bot {n}"} for n in range(1, 105)])
    monitor, row = Watcher(api, made), Monitor.objects.get()
    for n in range(12):
        row.new_alert(Alert.Kind.TEST, f"Alert {n}.")
        Round.objects.create(
            workspace=api.workspace, monitor=row, is_running=False, problem=f"Round {n}."
        )

    def walk(parameter, pattern, query=""):
        page = owner.get(monitor.path + query).text
        more = re.search(rf'href="(\?[^"#]*)#{parameter}" rel="next"', page)
        found = {int(n) for n in re.findall(pattern, page)}
        return found | (walk(parameter, pattern, more[1]) if more else set())

    assert walk("alerts", r"Alert (\d+)") == walk("rounds", r"Round (\d+)") == set(range(12))
    assert walk("versions", r'"name">bot (\d+)') == set(range(5, 105))
    assert walk("results", r"bot (\d+): score") == set(range(105))
    latest = api.get(f"{monitor.path}/history")
    earlier = api.get(latest["next"])
    names = [point["system_name"] for point in earlier["results"] + latest["results"]]
    assert (names, earlier["next"]) == ([f"bot {n}" for n in range(105)], None)
    api.refusal(400, "GET", f"{monitor.path}/history?after={made}")
