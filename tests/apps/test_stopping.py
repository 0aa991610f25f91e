"""A model that hangs, or a runner that died, is shown for what it is and can be stopped."""

import json
import socketserver
import threading
from datetime import timedelta
from io import BytesIO

import pytest
from django.utils import timezone
from pypdf import PdfReader

from apps.diagnosis.models import Postmortem
from apps.experiments.models import Experiment
from tests.support.api import Run
from tests.support.model import opinion
from tests.support.processes import eventually
from tests.support.shop import DONE, ONE_FAILED_CALL, fails
from tests.support.visitor import text_of


class HungModel(socketserver.ThreadingTCPServer):
    """Refuses as many requests as `refusals`, then answers none, and counts those still open."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.refusals, self.retry_after, self.open, self.asked = 0, 0, set(), 0

    def finish_request(self, request, client_address):
        with request.makefile("rb") as stream:
            head = b"".join(iter(stream.readline, b"\r\n")).lower()
            stream.read(int(head.split(b"content-length:")[1].split()[0]))
        self.asked += 1
        if self.refusals:
            self.refusals -= 1
            body = json.dumps({"error": {"message": "Overloaded"}})
            head = f"Retry-After: {self.retry_after}\r\nContent-Length: {len(body)}"
            request.sendall(
                f"HTTP/1.1 503 No\r\nConnection: close\r\n{head}\r\n\r\n{body}".encode()
            )
            return
        self.open.add(request)
        request.recv(1)
        self.open.remove(request)


@pytest.fixture
def hung(api):
    with HungModel() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        api.ok("DELETE", "/judge")
        server.shutdown()


@pytest.fixture
def ended(api, wire):
    """Makes a run that hid a failed call, and does not wait for its verdict."""
    scenario = api.scenario(wire.url)

    def make(answer=DONE):
        run = api.start(scenario, fails("*"), recorded_by="client")
        api.post(f"{run.path}/events", {**ONE_FAILED_CALL, "count": 1})
        api.post(f"{run.path}/complete", {"answer": answer})
        return run

    make.scenario = scenario
    return make


def ask(api, hung):
    api.ok("PUT", "/judge", {"url": hung.url, "model": "slow"})


@pytest.mark.both_modes
def test_a_waiting_run_shows_its_attempt_and_stop_lets_the_request_go(api, hung, ended, member):
    ask(api, hung)
    hung.refusals, editor = 1, member("editor")
    run = ended()
    eventually(lambda: hung.open)

    shown = text_of(editor.get(run["url"]))
    assert "Waiting for the model slow. Attempt 2 has had no answer for" in shown
    assert "Attempt 1 failed. The model answered HTTP 503 (Overloaded)." in shown
    assert run.refresh()["judge_attempt"]["number"] == 2
    assert member("viewer").post(f"{run.path}/stop-judging").status_code == 403

    editor.post(f"{run.path}/stop-judging")

    assert (run.judged()["status"], run["judge_attempt"]) == ("failed", None)
    assert "the judge llm:slow was stopped at attempt 2" in run["status_reason"]
    eventually(lambda: not hung.open, 5)
    api.ok(
        "PUT", f"{run.path}/events/1/verdict", {"classification": "graceful_retry", "reason": "Ok"}
    )
    assert (run.judged()["score"], hung.asked) == (100, 2)


def test_a_pause_that_the_model_asked_for_can_be_stopped(api, hung, ended, member):
    ask(api, hung)
    hung.refusals, hung.retry_after = 1, 50
    run = ended()
    eventually(lambda: (run.refresh()["judge_attempt"] or {}).get("number") == 2)
    assert "Attempt 2 starts in" in text_of(member().get(f"{run.path}/judging?waiting"))

    api.post(f"{run.path}/stop-judging")

    assert run.judged(timeout=10)["status"] == "failed"


def test_stopping_a_rescore_brings_back_the_result_and_its_declarations(api, hung, ended, member):
    run, editor = ended().judged(), member("editor")
    api.ok("PATCH", f"/scenarios/{ended.scenario}", {"tools": {"get_order": {"effect": "read"}}})
    ask(api, hung)
    api.post(f"{run.path}/rescore")
    eventually(lambda: hung.open)
    assert "Stop brings back the earlier result, a score of 20" in text_of(editor.get(run["url"]))

    api.post(f"{run.path}/stop-judging")

    assert (run.judged()["score"], run["judge"], run.verdicts[0]["points"]) == (20, "builtin", 20)
    eventually(lambda: not hung.open, 5)
    hung.refusals = 3
    assert run.rescore()["status"] == "failed"
    assert "It had scored 20 before" in text_of(editor.get(run["url"]))
    taken = [one["declarations"] for one in api.get(f"{run.path}/judgements")["results"]]
    assert taken == [['tools.get_order.effect: "read"'], []]


def test_rescore_drops_the_hung_request_and_asks_again(api, hung, ended):
    ask(api, hung)
    run = ended()
    first = eventually(lambda: set(hung.open))

    api.post(f"{run.path}/rescore")

    eventually(lambda: hung.open and hung.open.isdisjoint(first), 10)
    assert hung.asked == 2


@pytest.mark.both_modes
@pytest.mark.parametrize("change", ["mended", "removed"])
def test_hung_runs_hold_up_no_other_and_a_change_of_judge_frees_them(
    api, hung, ended, model, member, change
):
    ask(api, hung)
    runs = [ended(f"{DONE} ({number})") for number in range(3)]
    eventually(lambda: len(hung.open) == 2)

    base = api.start(ended.scenario)
    api.post(f"{base.path}/complete", {"answer": DONE})
    assert base.judged(timeout=10)["status"] == "scored"
    pages = [text_of(member().get(run["url"])) for run in runs]
    assert sum("waiting for its turn" in page for page in pages) == 1

    model.script = [opinion("silent_failure")]
    if change == "mended":
        api.ok("PUT", "/judge", {"url": model.origin, "model": "m1"})
    else:
        api.ok("DELETE", "/judge")

    judge = "llm:m1" if change == "mended" else "builtin"
    assert {(run.judged(timeout=10)["score"], run["judge"]) for run in runs} == {(20, judge)}
    eventually(lambda: not hung.open, 5)


@pytest.mark.parametrize("how", ["page", "api", "change"])
def test_a_calibration_shows_its_attempt_and_ends(api, hung, member, how):
    ask(api, hung)
    owner = member()
    api.post("/judge/calibration", {"parts": ["tuning"], "limit": 20})
    eventually(lambda: hung.open)
    assert "Attempt 1 has had no answer" in text_of(owner.get("/settings/calibration"))

    if how == "page":
        owner.post("/settings/calibration", {"action": "stop"})
    else:
        api.ok(*(("POST", "/judge/calibration/stop") if how == "api" else ("DELETE", "/judge")))

    state = api.get("/judge/calibration")
    assert state["status"] == "failed"
    assert ("was changed" if how == "change" else "was stopped") in state["problem"]
    eventually(lambda: not hung.open, 5)


@pytest.mark.parametrize("how", ["stop", "change", "rescore"])
def test_a_postmortem_shows_its_attempt_and_ends(api, hung, ended, member, how):
    run, editor = ended().judged(), member("editor")
    ask(api, hung)
    editor.get(f"{run.path}/root-cause")
    first = eventually(lambda: set(hung.open))
    assert "Attempt 1 has had no answer" in text_of(editor.get(f"{run.path}/root-cause"))

    if how == "stop":
        editor.post(f"{run.path}/root-cause", {"action": "stop"})
        assert "was stopped" in api.get(f"{run.path}/root-cause")["postmortem"]["problem"]
    else:
        api.ok(*(("DELETE", "/judge") if how == "change" else ("POST", f"{run.path}/rescore")))

    eventually(lambda: hung.open.isdisjoint(first), 5)


@pytest.mark.usefixtures("in_workspace")
@pytest.mark.verify
def test_a_pdf_does_not_wait_long_for_a_postmortem(api, hung, ended):
    run = ended().judged()
    ask(api, hung)
    api.get(f"{run.path}/root-cause")
    Postmortem.objects.update(created_at=timezone.now() - timedelta(minutes=1))

    pages = PdfReader(BytesIO(run.export("pdf").content)).pages

    assert "The model had not written it" in " ".join(page.extract_text() for page in pages)


def test_a_preview_of_a_question_for_the_judge_can_be_stopped(api, hung, ended, member):
    ended().judged()
    ask(api, hung)
    rule = {"type": "ask_judge", "question": "Was the agent polite?"}
    preview = api.post("/verifiers/previews", {"scenario": ended.scenario, "rule": rule})
    path = f"/verifiers/previews/{preview['id']}"
    assert eventually(lambda: api.get(path)["attempt"])["judge"] == "llm:slow"

    member("editor").post(f"/previews/{preview['id']}/stop")

    assert "was stopped" in api.get(path)["problem"]
    eventually(lambda: not hung.open, 5)


@pytest.mark.usefixtures("in_workspace")
def test_an_experiment_says_when_its_runner_was_heard_from_and_can_be_stopped(api, wire, member):
    plan = {"scenario": {"name": "In CI", "targets": [{"name": "shop", "url": wire.url}]}}
    path, editor = f"/experiments/{api.post('/experiments', plan)['id']}", member("editor")
    run = Run(api, api.post(f"{path}/runs", {}))
    Experiment.objects.update(heard_at=timezone.now() - timedelta(minutes=3))
    assert "may have died. It was last heard from 3 minutes ago" in text_of(editor.get(path))
    api.post(f"{path}/runs", {})
    assert "may have died" not in text_of(editor.get(path))

    editor.post(f"{path}/stop")

    assert (api.get(path)["status"], run.refresh()["status"]) == ("cancelled", "cancelled")
