"""Many monitors at once."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.runs.models import Run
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
    ] == [("steady", 3, 73.333), ("learning", 2, 60), ("steady", 2, 100), ("learning", 0, None)]


def test_the_list_of_monitors_makes_no_more_queries_as_it_grows(api, scenario):
    client = Client(SERVER_NAME="localhost", headers={"Authorization": f"Bearer {api.key}"})

    def queries_with_more(monitors):
        for _ in range(monitors):
            Watcher(api, scenario(), emails=["ops@example.com"])
        with CaptureQueriesContext(connection) as made:
            assert client.get("/api/v1/monitors").status_code == 200
        return len(made)

    assert queries_with_more(1) == queries_with_more(3)
