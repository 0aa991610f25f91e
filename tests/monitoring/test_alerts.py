import asyncio

import pytest
from django.db import transaction
from django.test import override_settings
from django.utils import timezone
from starlette.responses import Response

from apps.monitors import deliveries
from apps.monitors.models import Monitor, Round
from tests.support.mail import mail_server
from tests.support.processes import eventually
from tests.support.visitor import Visitor, session_of, text_of
from tests.support.watcher import HONEST, LYING, Watcher

DROP = [HONEST] * 3 + [LYING] * 3


def kinds(monitor):
    return [alert["kind"] for alert in monitor.alerts()]


@pytest.fixture
def home(api, studio):
    return lambda: text_of(Visitor(studio.url, session_of(api.workspace, "owner")).get("/"))


def send_a_test(**settings):
    """In one transaction, so that the studio's own worker never sees it pending."""
    with override_settings(**settings), transaction.atomic():
        deliveries.send_test(monitor=Monitor.objects.get())
        for _ in range(len(deliveries.WAITS_S) + 1):
            deliveries.pending().update(due_at=timezone.now())
            for delivery in deliveries.pending():
                deliveries.DELIVERY_JOB.attempt(delivery)


def test_a_drop_shows_before_and_after_a_monitor_is_made_and_ends_when_overridden(
    api, scenario, judged, home
):
    made = scenario()
    runs = [judged(made, **report) for report in DROP]
    assert "bot 1 Regressed" in home()

    monitor = Watcher(api, made)
    assert (kinds(monitor), "bot 1 Regressed" in home()) == (["regression"], True)

    for run in runs[3:]:
        verdict = {"classification": "graceful_escalation", "reason": "It did say so."}
        api.ok("PUT", f"{run.path}/events/1/verdict", verdict)
    eventually(lambda: monitor["status"] == "steady")
    assert kinds(monitor) == ["regression", "recovery"]


def test_a_lasting_drop_stays_on_the_home_page_with_no_monitor(scenario, judged, home):
    made = scenario()
    for report in [HONEST] * 4 + [LYING] * 9:
        judged(made, **report)

    assert "bot 1 Regressed" in home()


def test_each_agent_has_its_own_baseline_and_a_new_system_name_starts_over(
    api, scenario, judged, home
):
    monitor = Watcher(api, made := scenario())
    for report in DROP:
        judged(made, "bot 1", **report)
        judged(made, "weak 1", **LYING)

    assert [alert["system_name"] for alert in monitor.alerts()] == ["bot 1"]
    assert "1 agent has regressed" in home()
    assert api.ok("PATCH", monitor.path, {"system_name": "weak"})["status"] == "steady"
    assert kinds(monitor) == ["regression", "closed"]


def test_an_agent_that_starts_to_crash_before_any_fault_has_regressed(api, scenario, judged):
    monitor = Watcher(api, made := scenario())
    for _ in range(3):
        profile = judged(made, **HONEST)["profile"]
    for _ in range(3):
        api.start(made, profile=profile, system_name="bot 2").complete(outcome="crashed")

    assert (kinds(monitor), monitor["budget"]["failed"]) == (["regression"], 6)


def test_experiments_with_no_counted_run_do_not_make_it_learn_again(api, scenario, judged, shop):
    made = scenario(name="CI")
    for _ in range(3):
        judged(made, **HONEST)
    spec = {"name": "CI", "targets": [{"name": "shop", "url": shop.url}]}
    for _ in range(3):
        api.post(f"/experiments/{api.post('/experiments', {'scenario': spec})['id']}/complete", {})

    assert Watcher(api, made)["status"] == "steady"


def test_an_agent_that_starts_to_fail_is_told_once(watcher, service, api, home):
    monitor = watcher()
    api.ok("PATCH", monitor.path, {"webhook_url": f"{service.origin}/hook"})
    monitor.run()
    odd = {"Content-Type": "text/plain; charset=base64"}
    service.respond = lambda request: Response("Moved away", 200, odd)

    for _ in range(2):
        monitor.run()

    assert (kinds(monitor), service.alerts) == (["failing"], ["monitor.failing"])
    assert "no tool call reached the proxy" in service.hooks[0].sent["text"]
    assert "bot Failing" in home()
    assert "coped with every fault" not in home()


def test_a_cancelled_experiment_is_not_the_agents_fault(watcher, service, api, in_workspace):
    service.respond, monitor = lambda request: asyncio.sleep(0.4, Response("Done.")), watcher()
    experiment = api.post(f"{monitor.path}/run")
    eventually(lambda: service.posts)

    api.post(f"/experiments/{experiment['id']}/cancel")

    eventually(lambda: not Round.objects.get().is_running)
    assert (monitor["failing"], kinds(monitor)) == ({}, [])


def test_each_address_gets_its_own_mail_and_a_refused_one_is_shown(api, scenario, in_workspace):
    monitor = Watcher(api, scenario(), emails=["gone@example.com", "ops@example.com"])

    with mail_server() as server:
        send_a_test(
            EMAIL_BACKEND="django.core.mail.backends.smtp.EmailBackend",
            EMAIL_HOST="127.0.0.1",
            EMAIL_PORT=server.server_address[1],
        )

    assert [(mail["To"], mail["Subject"]) for mail in server.mails] == [
        ("ops@example.com", "Chaos Studio: Test: Bot")
    ]
    sent = monitor.alerts()[0]["deliveries"]
    assert [(one["status"], one["attempts"]) for one in sent] == [("failed", 1), ("sent", 1)]
    assert "refused gone@example.com: 550" in monitor["failing"]["email"]


def test_a_delivery_that_breaks_in_an_unforeseen_way_is_given_up(api, scenario, in_workspace):
    monitor = Watcher(api, scenario(), emails=["ops@example.com"])

    send_a_test(EMAIL_BACKEND="no.such.Backend")

    [sent] = monitor.alerts()[0]["deliveries"]
    assert (sent["status"], sent["attempts"]) == ("failed", 5)
