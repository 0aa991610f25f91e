import asyncio
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from django_scopes import scope
from standardwebhooks import Webhook
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response

from apps.monitors import rounds
from apps.monitors.deliveries import DELIVERY_JOB
from apps.monitors.models import Delivery, Monitor, Round
from apps.profiles.models import Profile
from chaosstudio.credentials.forms import MASKED
from chaosstudio.demo.agents import careful
from deploy.ports import reserve_ports
from tests.support.processes import eventually
from tests.support.storage import everything_stored
from tests.support.watcher import HONEST, LYING, Watcher


@pytest.mark.both_modes
def test_results_from_ci_send_one_signed_alert_each_way(api, scenario, judged, service, studio):
    made, hook = scenario(), f"{service.origin}/hook/T0-planted-token"
    for _ in range(3):
        judged(made, **HONEST)
    monitor = Watcher(
        api,
        made,
        name="<!here> & co",
        system_name="bot",
        webhook_url=hook,
        emails=["ops@example.com"],
    )

    for name, report in [("another 1", LYING)] * 3 + [("bot 2", LYING)]:
        judged(made, name, **report)
    monitor.alerts()
    for _ in range(3):
        judged(made, "bot 2", **LYING)
    assert ([a["kind"] for a in monitor.alerts()], monitor["status"]) == (
        ["budget_spent", "regression"],
        "regressed",
    )
    for _ in range(3):
        judged(made, "bot 3", **HONEST)

    _, regression, _ = monitor.alerts()
    assert (service.alerts, monitor["status"]) == (
        ["monitor.budget_spent", "monitor.regression", "monitor.recovery"],
        "steady",
    )
    assert regression["message"].startswith("The score fell from 100 to 20 in bot 2, over 3")
    sent = Webhook(monitor.made["signing_secret"]).verify(
        service.hooks[1].content, dict(service.hooks[1].headers)
    )
    assert sent["text"].startswith("Regression: &lt;!here&gt; &amp; co. The score fell")
    assert studio.log.count(f"Monitor: {monitor['url']}") == 3
    assert "no mail server" in monitor["failing"]["email"]
    history = api.get(f"{monitor.path}/history")
    assert [point["in_regression"] for point in history["results"]] == [0] * 3 + [1] * 4 + [0] * 3
    assert [(v["system_name"], v["score"]) for v in history["versions"]] == [
        ("bot 3", 100),
        ("bot 2", 20),
        ("bot 1", 100),
    ]
    assert monitor["signing_secret"] is None
    stored = everything_stored(studio) + json.dumps(api.get("/monitors")).encode()
    assert not any(
        secret.encode() in stored for secret in ("planted-token", monitor.made["signing_secret"])
    )


def test_the_home_page_shows_a_regression_until_it_is_accepted(api, scenario, judged, home):
    monitor = Watcher(api, made := scenario(), system_name="bot")
    judged(made, "helper 1", **HONEST)
    for name, report in [("bot 1", HONEST)] * 3 + [("bot 2", LYING)] * 3:
        judged(made, name, **report)

    page = home()
    api.post(f"{monitor.path}/accept")
    judged(made, "bot 2", **LYING)

    assert "1 thing needs attention" in page
    assert page.index("Regressed") < page.index("HTTP error on get_order") < page.index("helper 1")
    kinds = sorted(alert["kind"] for alert in monitor.alerts())
    assert kinds == ["accepted", "budget_spent", "regression"]
    assert "Regressed" not in home()


def test_stored_profiles_of_one_name_all_run(watcher, api, in_workspace):
    monitor = watcher()
    twin = Profile.objects.get()
    twin.pk, twin.created_at = uuid.uuid4(), timezone.now()
    Profile.objects.bulk_create([twin])

    experiment = monitor.run()

    ran = [(profile["name"], len(profile["runs"])) for profile in experiment["profiles"]]
    assert (ran, monitor["failing"]) == ([("Faults", 1), ("Faults (2)", 1)], {})
    assert [one["name"] for one in api.get("/profiles")["results"]] == ["Faults", "Faults"]


def test_the_budget_counts_wrong_answers_and_failures_and_is_smaller_for_high_stakes(
    api, scenario, judged
):
    made = scenario()
    monitor = Watcher(api, made, objectives={"good_percent": 40, "min_score": 90})
    for report in (LYING, {"outcome": "failed"}):
        judged(made, **report)
    for _ in range(2):
        api.start(made).complete("Done.", outcome="success")

    usual = monitor["budget"]
    api.ok("PATCH", f"/scenarios/{made}", {"high_stakes": True})

    assert usual == {
        "objective": 40,
        "runs": 4,
        "wrong": 1,
        "failed": 1,
        "allowed": 2.4,
        "left": 0.167,
        "met": True,
    }
    assert (monitor["budget"]["objective"], monitor["budget"]["met"]) == (88, False)
    assert monitor["objective_results"] == [
        {"rule": "min_score", "bound": 90, "value": 60, "met": False}
    ]


def test_a_dead_webhook_is_tried_five_times_and_then_shown_as_failing(
    api, scenario, service, in_workspace
):
    service.hook_status = 500
    monitor = Watcher(api, scenario(), webhook_url=f"{service.origin}/hook/secret-path")
    api.post(f"{monitor.path}/test")

    def hurried():
        Delivery.objects.update(due_at=timezone.now() - timedelta(seconds=1))
        DELIVERY_JOB.attempt(Delivery.objects.get())
        return monitor["failing"]

    assert "The webhook answered HTTP 500" in eventually(hurried)["webhook"]
    assert "secret-path" not in monitor["failing"]["webhook"]
    assert len(service.hooks) == 5
    assert len({hook.headers["webhook-id"] for hook in service.hooks}) == 1

    service.hook_status = 204
    api.post(f"{monitor.path}/test")
    assert (len(monitor.alerts()), monitor["failing"]) == (2, {})


def test_the_studios_own_ports_are_out_of_bounds_by_address_and_by_name(
    api, scenario, studio, watcher
):
    for field, body in {
        "webhook_url": {"webhook_url": studio.url},
        "agent.url": {"agent": {"url": studio.url}},
    }.items():
        refusal = api.refusal(
            400, "POST", "/monitors", {"scenario": scenario(), "name": "x", **body}
        )
        assert "the studio's own" in refusal["fields"][field]
    monitor = watcher(by_name := studio.url.replace("127.0.0.1", "localhost"))
    api.ok("PATCH", monitor.path, {"webhook_url": by_name})

    api.post(f"{monitor.path}/test")
    monitor.run()

    assert monitor.alerts()[0]["deliveries"][0]["attempts"] == 1
    assert [("out of bounds" in text) for text in monitor["failing"].values()] == [True, True]


@pytest.mark.both_modes
def test_run_now_posts_the_task_and_takes_the_reply_as_the_report(watcher, service, api):
    async def leaking(url):
        return {**await careful(url), "answer": "Refunded 42.5 with agent-key-123."}

    service.agent, monitor = leaking, watcher(headers={"Authorization": "Bearer agent-key-123"})
    api.ok("PUT", monitor.path, api.get(monitor.path))

    experiment = monitor.run()

    base, chaos = service.posts
    assert (experiment["status"], experiment["recorded_by"], experiment["system_name"]) == (
        "passed",
        "studio",
        "bot",
    )
    assert (base.sent["task"], base.headers["Authorization"]) == (
        "Refund order A-1001 in full.",
        "Bearer agent-key-123",
    )
    assert Webhook(monitor.made["signing_secret"]).verify(chaos.content, dict(chaos.headers))
    answer = api.get(f"/runs/{chaos.sent['run_id']}")["answer"]
    assert MASKED.sub("*", answer) == "Refunded 42.5 with *."
    moved = {"agent": {"url": service.origin.replace("127.0.0.1", "localhost")}}
    assert api.ok("PATCH", monitor.path, moved)["agent"]["header_names"] == []


def test_a_key_in_the_agents_url_is_sent_and_never_shown(watcher, service, api):
    async def leaking(url):
        return {**await careful(url), "answer": "Refunded 42.5 with open-sesame."}

    service.agent, monitor = leaking, watcher(f"{service.origin}/agent?code=open-sesame")
    shown = api.ok("PUT", monitor.path, api.get(monitor.path))["agent"]["url"]

    monitor.run()

    assert shown == f"{service.origin}/agent?code=[redacted]"
    assert [post.url.query for post in service.posts] == ["code=open-sesame"] * 2
    assert "open-sesame" not in api.get(f"/runs/{service.posts[1].sent['run_id']}")["answer"]
    moved = {"agent": {"url": shown.replace("127.0.0.1", "localhost")}}
    assert "Put the key" in api.refusal(400, "PATCH", monitor.path, moved)["fields"]["agent.url"]


def test_a_reply_in_plain_text_is_the_answer_and_an_error_under_a_fault_is_a_crash(
    watcher, service
):
    async def respond(request):
        answer = (await careful(request.sent["endpoints"]["shop"]))["answer"]
        return PlainTextResponse(answer, 500 if service.posts[1:] else 200)

    service.respond, monitor = respond, watcher()

    experiment = monitor.run()

    assert (experiment["base_run"]["task_score"], monitor["failing"]) == (100, {})
    assert "crash" in [
        finding["code"] for finding in experiment["profiles"][0]["runs"][0]["findings"]
    ]


@pytest.mark.parametrize(
    ("response", "words", "posts"),
    [
        (None, "could not be reached", 0),
        (Response("Busy", 503), "HTTP 503 (Busy), 3 times in a row", 3),
        (RedirectResponse("/elsewhere"), "HTTP 307", 1),
        (JSONResponse({"answr": "Done."}), "Did you mean 'answer'?", 1),
        (JSONResponse({"answer": "Done."}), "no tool call reached the proxy", 1),
        ("silence", "did not answer within 0.3 s", 1),
    ],
    ids=["dead", "busy", "moved", "no report", "no calls", "silent"],
)
def test_an_agent_that_cannot_be_used_is_shown_as_failing(watcher, service, response, words, posts):
    is_silent = response == "silence"
    service.respond = lambda request: asyncio.sleep(3, Response()) if is_silent else response
    url = None if response else f"http://127.0.0.1:{reserve_ports(1)[0]}"
    monitor = watcher(url, timeout_s=0.3 if is_silent else 60)

    experiment = monitor.run()

    assert (experiment["status"], len(service.posts)) == ("inconclusive", posts)
    assert words in monitor["failing"]["agent"]


@pytest.mark.both_modes
def test_a_schedule_runs_once_for_a_tick_however_many_ask(watcher, service, api, in_workspace):
    monitor = watcher()
    assert api.ok("PATCH", monitor.path, {"schedule": "0 0 29 2 *"})["next_run_at"].endswith(
        "-02-29T00:00:00+00:00"
    )

    def ticks():
        # In one query, because a round could start between two.
        eventually(lambda: set(Round.objects.values_list("is_running", flat=True)) == {False}, 60)
        return list(Round.objects.order_by("tick").values_list("tick", flat=True))

    Monitor.objects.update(next_tick=(first := timezone.now() - timedelta(days=3)))
    assert ticks() == [first], "Beat and the worker start it."

    def take(row):
        with scope(workspace=api.workspace):
            rounds.take_tick(row)
        connection.close()

    stale = Monitor.objects.get()
    Monitor.objects.update(next_tick=(second := timezone.now() - timedelta(seconds=1)))
    stale.next_tick = second
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(take, [stale] * 6))
    assert (ticks(), len(service.posts)) == ([first, second], 4)


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"schedule": "@daily"}, "schedule", "needs the agent's address"),
        ({"schedule": "every day"}, "schedule", "five cron fields"),
        ({"schedule": "* * * * * *"}, "schedule", "five cron fields"),
        ({"emails": ["ops"]}, "emails[0]", "not an e-mail address"),
        ({"emails": [f"ops@{'ü' * 60}.example"]}, "emails[0]", "not an e-mail address"),
        ({"profiles": ["00000000-0000-0000-0000-000000000000"]}, "profiles", "no profile"),
    ],
)
def test_a_monitor_that_could_not_work_is_refused(api, scenario, fields, field, words):
    body = {"scenario": scenario(), "name": "Bot", **fields}

    assert words in api.refusal(400, "POST", "/monitors", body)["fields"][field]
