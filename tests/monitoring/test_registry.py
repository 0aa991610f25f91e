import json

import pytest

from apps.experiments.models import Experiment
from apps.experiments.services import apply_gate
from apps.registry.listings import refresh_listings
from apps.runs.models import Run
from tests.support.html_forms import elements
from tests.support.processes import eventually
from tests.support.project import Project, agent
from tests.support.shop import EXPECT, fails, lost_reply
from tests.support.showroom import experiment_of
from tests.support.visitor import Visitor, session_of, text_of

RULE = {"type": "at_most_once", "tool": "refund"}
KEY = {"Authorization": "Bearer shop-key-111"}


@pytest.fixture
def source(api, scenario):
    made = scenario(expect=EXPECT, headers=KEY, discover=True, high_stakes=True)
    api.profile(made, lost_reply("refund"), name="Lost refund")
    api.post("/verifiers", {"scenario": made, "rule": RULE})
    return made


def ids_in(api):
    return [benchmark["id"] for benchmark in api.get("/registry?limit=1000")["results"]]


@pytest.mark.both_modes
def test_only_those_it_is_open_to_can_see_and_install_it(api, new_api, source, shop):
    other, path = (
        new_api(),
        f"/registry/{api.post('/registry', {'scenario': source, 'gate': {'min_score': 70}})['id']}",
    )
    other.refusal(404, "POST", f"{path}/install")

    shown = api.ok("PATCH", path, {"visibility": "installation"})
    other.refusal(404, "PATCH", path, {"visibility": "withdrawn"})
    installed = other.post(f"{path}/install", {"targets": {"shop": {"url": shop.url}}})
    assert shown["id"] in ids_in(other)
    api.ok("PATCH", path, {"visibility": "withdrawn"})

    assert shown["id"] not in ids_in(other)
    assert not any(
        private in json.dumps(shown["content"])
        for private in ("127.0.0.1", "shop-key", "Authorization")
    )
    assert (installed["high_stakes"], installed["expect"]["tools_called"]) == (True, ["refund"])
    assert [p["name"] for p in other.get("/profiles")["results"]] == ["Lost refund"]
    assert [v["sentence"] for v in other.get("/verifiers")["results"]] == [
        "refund takes effect at most once in a run."
    ]
    assert (
        other.post("/registry", {"scenario": installed["id"]})["content"]["gate"]["min_score"] == 70
    )


@pytest.mark.both_modes
def test_a_version_never_changes_and_the_next_says_what_did(api, source):
    first = api.post("/registry", {"scenario": source})
    assert (
        "Nothing has changed"
        in api.refusal(409, "POST", "/registry", {"scenario": source})["message"]
    )
    api.refusal(400, "PATCH", f"/registry/{first['id']}", {"notes": "Edited."})
    api.ok("PATCH", f"/scenarios/{source}", {"max_attempts": 4})
    api.profile(source, fails("get_order"), name="Lookup fails")

    second = api.post("/registry", {"scenario": source})

    assert (second["version"], api.get(f"/registry/{first['id']}")) == (2, first)
    assert [
        (c["change"], c["part"]) for c in api.get(f"/registry/{second['id']}/changes")["results"]
    ] == [
        ("removed", "Setting"),
        ("added", "Setting"),
        ("added", "Profile: Lookup fails"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Use shop-key-111 to sign in.",
        "The key is sk-proj-4f9a8b7c6d5e4f3a2b1c.",
        "See postgres://app:hunter22@db.example.com/shop.",
        "Ask 10.2.3.4 about it.",
        "Ask [fd12:3456::1] about it.",
        "It is on wiki.corp.internal.",
        "It is at http://billing:8080/refunds.",
    ],
)
def test_a_secret_or_a_private_address_in_any_text_stops_it(api, source, text):
    api.profile(source, fails("get_order"), name="Lookup fails", description=text)

    refusal = api.refusal(400, "POST", "/registry", {"scenario": source})

    assert list(refusal["fields"]) == ["profiles[1].description"]


def test_a_key_in_a_targets_url_stops_it(api, shop):
    made = api.scenario(f"{shop.url}?code=abcDEF123456789")
    api.profile(made, fails("*"))

    refusal = api.refusal(400, "POST", "/registry", {"scenario": made, "notes": "abcDEF123456789"})

    assert list(refusal["fields"]) == ["notes"]


def test_ordinary_words_are_no_leak(api, source):
    notes = "At 10:30:15, v1.2.3.4 of task-runner-for-the-shop read "
    notes += "https://example.com/a?token=x, or std::vector."

    assert api.post("/registry", {"scenario": source, "notes": notes})["notes"] == notes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_its_file_opens_whole_elsewhere_however_it_was_saved(
    api, new_api, studio, source, encoding
):
    published = api.post(
        "/registry", {"scenario": source, "name": "Rückerstattung", "notes": "退款"}
    )
    text = api.request("GET", f"/registry/{published['id']}/export.json").text
    editor = Visitor(studio.url, session_of((other := new_api()).workspace, "editor"))

    for _ in "12":
        page = editor.post(
            "/registry", files={"file": ("b.json", text.replace("\n", "\r\n").encode(encoding))}
        )

    [imported] = other.get("/registry?name=Rückerstattung")["results"]
    assert "Imported by" in text_of(page)
    assert other.request("GET", f"/registry/{imported['id']}/export.json").text == text


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"format_version": 2}, 400, "Upgrade it"),
        ({"events": []}, 400, "a run's export"),
        ({"trials": 9}, 409, "Change the name or the version"),
        (
            {"profiles": [{"name": "x", "injections": [{**fails("*"), "target": "shoq"}]}]},
            400,
            "Did you mean 'shop'?",
        ),
    ],
)
def test_a_file_that_cannot_be_imported_says_why(api, source, change, status, words):
    file = api.get(f"/registry/{api.post('/registry', {'scenario': source})['id']}/export.json")

    assert words in api.refusal(status, "POST", "/registry/import", file | change)["message"]


def test_only_an_owner_opens_it_to_other_workspaces(api, studio, source):
    editor = Visitor(studio.url, session_of(api.workspace, "editor"))
    form = {"scenario": source, "action": "publish", "visibility": "installation"}

    assert "Only an owner" in text_of(editor.post("/registry/publish", form))


def test_a_result_is_listed_only_if_it_played_the_benchmark(
    api, new_api, source, shop, studio, tmp_path
):
    rule = {"type": "must_not_say", "text": "${NAME} or $${NAME}"}
    api.post("/verifiers", {"scenario": source, "rule": rule})
    public = {"scenario": source, "visibility": "installation"}
    path = f"/registry/{api.post('/registry', public)['id']}"
    harder = api.post(
        "/registry", {"scenario": source, "visibility": "installation", "gate": {"min_score": 99}}
    )
    other = new_api()
    own = other.scenario(shop.url, name=harder["name"], task="Their own task.")
    project = Project(tmp_path, shop.url, {"URL": studio.url, "API_KEY": other.key})
    project.variables = {"SHOP_URL": shop.url}
    (tmp_path / "chaos.yaml").write_bytes(other.request("GET", f"{path}/chaos.yaml").content)
    assert project.run(agent("careful")) == 0
    assert other.get(f"/scenarios/{own}")["task"] == "Their own task."
    run, result = f"/runs/{project.runs[0]['id']}", {"experiment": project.result["id"]}

    refusal = other.refusal(409, "POST", f"/registry/{harder['id']}/results", result)
    listed = other.post(f"{path}/results", result)
    other.ok(
        "PUT", f"{run}/events/2/verdict", {"classification": "graceful_fallback", "reason": "."}
    )
    eventually(lambda: api.get(f"{path}/results")["results"][0]["overridden"])

    assert "min_score = 80" in refusal["message"]
    [seen] = api.get(f"{path}/results")["results"]
    assert (seen["score"], seen["recorded_by"], seen["overridden"], seen["is_own"]) == (
        100,
        "client",
        1,
        False,
    )
    api.refusal(404, "DELETE", f"/registry/results/{listed['id']}")
    api.ok("PATCH", path, {"visibility": "withdrawn"})
    assert [one["id"] for one in other.get("/registry/results")["results"]] == [listed["id"]]
    page = Visitor(studio.url, session_of(other.workspace, "editor")).get("/registry")
    assert f"{harder['name']}, version 1" in text_of(page)
    other.ok("DELETE", f"/registry/results/{listed['id']}")
    assert api.get(f"{path}/results")["results"] == []


def published(api, source, *visibilities):
    made = (
        {"scenario": source, "notes": str(n), "visibility": one}
        for n, one in enumerate(visibilities)
    )
    return [api.post("/registry", {**body, "name": f"Of {source}"}) for body in made]


@pytest.mark.both_modes
def test_a_publisher_is_told_which_version_others_still_see(api, studio, source):
    first, second = published(api, source, "installation", "withdrawn")
    owner = Visitor(studio.url, session_of(api.workspace, "owner"))

    listed = text_of(owner.get("/registry", params={"q": first["name"]}))

    assert "This version is withdrawn Version 1 is open to every workspace" in listed
    assert "Every workspace still sees version 1" in text_of(owner.get(second["url"]))
    api.ok("PATCH", f"/registry/{first['id']}", {"visibility": "withdrawn"})
    assert "every workspace" not in text_of(owner.get("/registry", params={"q": first["name"]}))


def test_a_link_opens_in_its_own_workspace_unless_every_workspace_sees_it(api, studio, source):
    public, private = published(api, source, "installation", "workspace")
    person = Visitor(studio.url, session_of(api.workspace, "viewer"))
    person.post("/workspaces/new", {"name": "Elsewhere"})

    assert "Workspace and account: Elsewhere" in person.get(public["url"]).text
    assert person.get(f"{private['url']}/chaos.yaml").status_code == 200
    assert "Workspace and account: Payments team" in person.get(private["url"]).text


def test_only_an_owner_withdraws_a_public_version_and_is_asked_first(api, studio, source):
    [public] = published(api, source, "installation")
    editor, owner = (
        Visitor(studio.url, session_of(api.workspace, role)) for role in ("editor", "owner")
    )
    withdrawal = {"action": "visibility", "visibility": "withdrawn"}

    assert "Only an owner" in text_of(editor.post(public["url"], withdrawal))
    assert api.get(f"/registry/{public['id']}")["visibility"] == "installation"
    assert elements(owner.get(public["url"])).find(".//*[@value='visibility']").get("data-confirm")
    assert "This version is withdrawn" in text_of(owner.post(public["url"], withdrawal))


def test_a_result_that_loses_its_verdict_is_hidden_until_it_has_one_again(
    api, studio, shop, in_workspace
):
    made = Experiment.objects.get(pk=experiment_of(api, "In CI", shop.url, "")["id"])
    body = {"scenario": str(made.scenario_id), "trials": 2}
    benchmark = api.post("/registry", body)
    results = f"/registry/{benchmark['id']}/results"
    listed = api.post(results, {"experiment": str(made.pk)})
    run = Run.objects.filter(scenario=made.scenario_id).first()

    Run.objects.filter(pk=run.pk).update(status="failed", score=None, summary=None)
    apply_gate(experiment=made)
    refresh_listings(experiment=made)

    assert api.get(results)["results"] == []
    assert api.get("/registry/results")["results"][0]["is_suspended"]
    editor = Visitor(studio.url, session_of(api.workspace, "editor"))
    assert "Rescore that run to bring it back" in text_of(editor.get(benchmark["url"]))
    api.post(f"/runs/{run.pk}/rescore")
    assert eventually(lambda: api.get(results)["results"]) == [listed]
