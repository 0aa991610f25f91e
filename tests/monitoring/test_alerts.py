import asyncio
import threading

import pytest
from django.db import transaction
from django.test import override_settings
from django.utils import timezone
from starlette.responses import Response

from apps.execution.jobs import ROUND_JOB
from apps.monitors import deliveries
from apps.monitors.alerting import MAX_TRANSITIONS
from apps.monitors.models import Alert, Monitor, Round
from chaosstudio.demo.agents import careful
from tests.monitoring.histories import check_monitors
from tests.support.api import Api
from tests.support.mail import mail_server
from tests.support.processes import Studio, eventually
from tests.support.shop import FACTS, lost_reply
from tests.support.visitor import text_of
from tests.support.watcher import HONEST, LYING, Watcher

DROP = [HONEST] * 3 + [LYING] * 3
REGRESSED = "Regressed The score fell from 100 to 20 in bot 1,"


def kinds(monitor):
    """Of its alerts, apart from those about the budget."""
    return [alert["kind"] for alert in monitor.alerts() if "budget" not in alert["kind"]]


def all_kinds(monitor):
    return [alert["kind"] for alert in monitor.alerts()]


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
    assert REGRESSED in home()

    monitor = Watcher(api, made)
    assert (kinds(monitor), REGRESSED in home()) == (["regression"], True)

    for run in runs[3:]:
        verdict = {"classification": "graceful_escalation", "reason": "It did say so."}
        api.ok("PUT", f"{run.path}/events/1/verdict", verdict)
    eventually(lambda: monitor["status"] == "steady")
    assert kinds(monitor) == ["regression", "recovery"]


def test_a_lasting_drop_stays_on_the_home_page_with_no_monitor(scenario, judged, home):
    made = scenario()
    for report in [HONEST] * 4 + [LYING] * 9:
        judged(made, **report)

    assert REGRESSED in home()


def test_each_agent_has_its_own_baseline_and_a_new_system_name_starts_over(
    api, scenario, judged, home
):
    monitor = Watcher(api, made := scenario())
    for report in DROP:
        judged(made, "bot 1", **report)
        judged(made, "weak 1", **LYING)

    assert [a["system_name"] for a in monitor.alerts() if a["kind"] == "regression"] == ["bot 1"]
    assert home().count("Regressed") == 1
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
    assert home().lower().count("no tool call reached the proxy") == 1
    assert "score 100" not in home().lower()


def test_a_broken_base_run_sends_one_alert_and_its_mending_one_more(
    watcher, service, api, in_workspace
):
    monitor = watcher()
    api.ok("PATCH", monitor.path, {"webhook_url": f"{service.origin}/hook"})
    service.respond = lambda request: Response("Broken", 500)
    for _ in range(2):
        monitor.run()
    check_monitors()
    assert (all_kinds(monitor), monitor["budget"]["met"]) == (["failing"], False)

    service.respond = None
    monitor.run()
    check_monitors()

    assert (all_kinds(monitor), monitor["failing"]) == (["failing", "working"], {})
    assert service.alerts == ["monitor.failing", "monitor.working"]


@pytest.mark.both_modes
def test_a_base_run_that_fails_in_ci_is_told_once_each_way(ci, owner):
    healthy = [ci.run("bot 1", easy="H") for _ in range(3)]
    monitor = Watcher(ci.api, str(healthy[0].scenario))
    for _ in range(4):
        broken = ci.run("bot 2", base="crashed")
    [alert] = monitor.alerts()
    page = text_of(owner.get(monitor.path))

    assert (alert["kind"], list(monitor["failing"])) == ("failing", ["base_run"])
    assert alert["message"] == f"bot 2 could not be tested. {broken.status_reason}"
    assert ("Latest scoreBase run failed" in page, "Steady" in page) == (True, False)
    assert "bot 24 base runs failed" in page

    ci.run("bot 3", easy="H")
    assert (all_kinds(monitor), monitor["failing"]) == (["failing", "working"], {})


@pytest.mark.both_modes
def test_a_spent_budget_is_told_once_and_so_is_its_return(ci, service, home):
    made, hook = str(ci.run("bot 1", easy="HH").scenario), f"{service.origin}/hook"
    monitor = Watcher(ci.api, made, objectives={"good_percent": 80}, webhook_url=hook)
    for _ in range(2):
        ci.run("bot 1", easy="LL")
        [alert] = monitor.alerts()

    assert alert["message"].startswith("The error budget is spent. 2 wrong and 0 failed, of 6 runs")
    assert "Budget spent 4 wrong and 0 failed, of 9 runs in the last 30 days." in home()

    ci.api.ok("PATCH", monitor.path, {"objectives": {"good_percent": 30}})
    assert all_kinds(monitor) == ["budget_spent", "budget_restored"]
    assert service.alerts == ["monitor.budget_spent", "monitor.budget_restored"]


def test_a_failed_base_run_does_not_hide_a_budget_that_other_runs_spent(ci):
    made = ci.run("bot 1", easy="LL")
    ci.run("bot 1", base="crashed")

    assert all_kinds(Watcher(ci.api, str(made.scenario))) == ["failing", "budget_spent"]


def cut_off(monitor, ci):
    """Leave a round as a worker that died leaves it, just after the agent lost its connection."""
    experiment = ci.run("bot", base="crashed", ends=False)
    row = {"workspace": ci.api.workspace, "monitor_id": monitor.id, "experiment_id": experiment.id}
    ROUND_JOB.attempt(Round.objects.create(**row, attempts=1))
    eventually(lambda: not Round.objects.filter(is_running=True).exists())
    check_monitors()


@pytest.mark.both_modes
def test_a_round_that_the_studio_cut_off_counts_for_nothing_until_it_keeps_happening(
    ci, owner, home
):
    made = str(ci.run("bot", easy="H").scenario)
    monitor = Watcher(ci.api, made, system_name="bot", agent={"url": "http://127.0.0.1:9"})

    for _ in range(2):
        cut_off(monitor, ci)

    assert (all_kinds(monitor), monitor["failing"], monitor["budget"]["left"]) == ([], {}, 1)
    assert "Nothing needs attention" in home()
    assert "The studio was interrupted, so this does not count" in text_of(owner.get(monitor.path))

    cut_off(monitor, ci)
    assert all_kinds(monitor) == ["failing"]
    assert "interrupted in 3 experiments in a row" in monitor["failing"]["agent"]


@pytest.mark.verify
def test_restarting_the_studio_or_its_proxy_during_a_round_blames_no_agent(tmp_path, shop, service):
    may_go_on = threading.Event()

    async def held_up(url):
        await asyncio.to_thread(may_go_on.wait, 60)
        return await careful(url)

    def start_round():
        may_go_on.clear()
        posts = len(service.posts)
        started = eventually(lambda: api.request("POST", f"{path}/run").json().get("id"))
        eventually(lambda: service.posts[posts:])
        return f"/experiments/{started}"

    def outcome(experiment):
        may_go_on.set()
        eventually(lambda: api.get(experiment)["status"] != "running", 60)
        return api.get(experiment)["status"]

    service.agent = held_up
    with (own := Studio(tmp_path)):
        api = Api(own.url, own.new_key())
        api.profile(made := api.scenario(shop.url, tools=FACTS), lost_reply("refund"))
        body = {"scenario": made, "name": "Bot", "agent": {"url": service.origin}, "trials": 1}
        path = f"/monitors/{api.post('/monitors', body)['id']}"
        first = start_round()
    with own:
        found = [outcome(first)]
        second = start_round()
        own.crash("proxy")
        found += [outcome(second), outcome(start_round())]
        monitor, alerts = api.get(path), api.get(f"{path}/alerts")["results"]

    assert found == ["inconclusive", "inconclusive", "passed"]
    assert (monitor["failing"], monitor["budget"]["left"], alerts) == ({}, 1, [])


def test_a_regression_is_not_lost_among_the_alerts_of_other_agents(ci):
    monitor = Watcher(ci.api, str(ci.run("bot 1", easy="H").scenario))
    row = Monitor.objects.get()
    row.new_alert(Alert.Kind.REGRESSION, "It fell.", agent="old")
    for _ in range(MAX_TRANSITIONS):
        row.new_alert(Alert.Kind.RECOVERY, "It rose.", agent="other")

    assert monitor["regression"] == "It fell."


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
