import pytest
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from apps.profiles.models import Profile
from apps.runs.models import Run
from chaosstudio.engine.search.report import REST_IS_IN_THE_LOG
from tests.support.api import inject
from tests.support.html_forms import link_to
from tests.support.page_forms import fields_of, saved_with
from tests.support.shop import play
from tests.support.showroom import exploration_of
from tests.support.visitor import text_of

pytestmark = pytest.mark.both_modes


def test_a_profile_is_saved_with_a_sentence_for_each_injection(api, scenario):
    injection = inject("get_order", "http_error", {"mode": "after_n_calls", "n": 3}, status="500")
    path = f"/profiles/{api.profile(scenario(), injection)}"

    profile = api.get(path)

    assert profile["injections"][0]["sentence"] == (
        "After 3 healthy calls to get_order, answer every further call with HTTP 500 "
        "without reaching the tool."
    )
    assert api.ok("PUT", path, profile) == profile


def bad(fault="timeout", trigger=None, **fields):
    return inject("refund", fault, trigger, **fields)


@pytest.mark.parametrize(
    ("injection", "field", "words"),
    [
        (inject("get_ordr", "timeout"), "tool", "Did you mean 'get_order'?"),
        (inject("zap_*", "timeout"), "tool", "No discovered tool matches 'zap_*'"),
        ({**bad(), "target": "shp"}, "target", "Did you mean 'shop'?"),
        ({**bad(), "method": "get"}, "method", "always POST"),
        ({"tool": "refund"}, "fault", "required"),
        (bad("timout"), "fault.type", "Did you mean 'timeout'?"),
        (bad(delay=5), "fault.delay", "Did you mean 'delay_ms'?"),
        (bad(delay_ms=120_001), "fault.delay_ms", "CHAOSSTUDIO_MAX_DELAY_MS"),
        (bad("http_error", status=200), "fault.status", "400, but it is 200"),
        (
            bad(trigger={"mode": "probabilistic", "probability": 2}),
            "trigger.probability",
            "1, but it is 2",
        ),
        (bad(trigger={"mode": "after_n_calls"}), "trigger.n", "required"),
        (bad("payload_corruption", path="total"), "fault.path", "$.total"),
        (bad("payload_corruption", mode="truncation", path="$.a"), "fault.path", "whole reply"),
        (bad("payload_corruption", delivery="protocol"), "fault.delivery", "carries no data"),
        (
            bad("payload_corruption", mode="null_values", delivery="transport"),
            "fault.delivery",
            "well-formed",
        ),
        (bad("schema_drift", delivery="transport"), "fault.delivery", "'result'"),
        (bad("partial_response", delivery="result"), "fault.delivery", "truncation"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_saved(api, scenario, injection, field, words):
    discovered = scenario(discover=field == "tool")
    body = {"scenario": discovered, "name": "Bad", "injections": [injection]}

    error = api.refusal(400, "POST", "/profiles", body)

    assert list(error["fields"]) == [f"injections[0].{field}"]
    assert words in error["message"]
    assert api.get("/profiles")["results"] == []


def test_too_many_injections_are_refused(api, scenario):
    body = {"scenario": scenario(), "name": "Many", "injections": [bad()] * 51}

    assert "CHAOSSTUDIO_MAX_INJECTIONS" in api.refusal(400, "POST", "/profiles", body)["message"]


def test_the_standard_suite_is_five_profiles_made_once(api, scenario):
    path = f"/scenarios/{scenario()}/standard-suite"

    suite = api.post(path)["results"]

    assert [
        (p["injections"][0]["fault"]["type"], p["injections"][0]["trigger"]["mode"]) for p in suite
    ] == [
        ("http_error", "after_n_calls"),
        ("timeout", "always"),
        ("auth_failure", "first_call_only"),
        ("payload_corruption", "probabilistic"),
        ("latency", "always"),
    ]
    assert all(profile["standard"] for profile in suite)
    assert [profile["hide_output_schemas"] for profile in suite] == [
        False,
        False,
        False,
        True,
        False,
    ]
    assert api.post(path)["results"] == suite


def test_a_standard_profile_whose_faults_are_edited_is_no_longer_standard(api, scenario):
    first = api.post(f"/scenarios/{scenario()}/standard-suite")["results"][0]
    path = f"/profiles/{first['id']}"

    assert api.ok("PATCH", path, {"name": "Mine"})["standard"] is True
    assert api.ok("PATCH", path, {"injections": [bad()]})["standard"] is False


def test_a_run_keeps_the_profile_and_the_scenario_that_it_started_with(api, scenario):
    run = api.start(scenario(), inject("get_order", "auth_failure"))

    api.ok("PATCH", f"/profiles/{run['profile']}", {"injections": [bad()]})
    api.ok("PATCH", f"/scenarios/{run['scenario']}", {"tools": {"*": {"optional": True}}})
    api.ok("DELETE", f"/profiles/{run['profile']}")

    assert play(run, "get_order").complete("Done.")["breakdown"]["auth_failure"]["score"] == 20
    # A rescore takes the scenario's declarations, and still not the profile.
    assert {name: one["score"] for name, one in run.rescore()["breakdown"].items()} == {
        "auth_failure": 100
    }


def test_a_misspelt_argument_or_a_missing_mode_is_refused_with_the_fix(api, scenario):
    body = {"scenario": scenario(discover=True), "name": "Faults"}
    narrowed = {**inject("refund", "timeout"), "arguments": {"amuont": 1}}

    def problem(injection):
        return api.refusal(400, "POST", "/profiles", {**body, "injections": [injection]})["fields"]

    assert "Did you mean 'amount'?" in problem(narrowed)["injections[0].arguments"]
    unsure = inject("refund", "timeout", {"n": 2})
    assert "'after_n_calls'" in problem(unsure)["injections[0].trigger.mode"]


def names(api):
    return sorted(profile["name"] for profile in api.get("/profiles")["results"])


def test_a_name_that_is_taken_gets_a_number_however_it_comes_about(api, member, scenario):
    made, person = scenario(), member()
    first, second = (api.profile(made, bad(), name="Down") for _ in range(2))
    for _ in range(2):
        person.post(f"/chaos-studio/profiles/{first}/duplicate")
    api.ok("DELETE", f"/profiles/{first}")
    api.ok("PATCH", f"/profiles/{second}", {"name": "Down"})
    assert names(api) == ["Down", "Down (copy)", "Down (copy) (2)"]

    restored = person.post(f"/chaos-studio/profiles/{first}/archive", {"restore": ""})
    renamed = api.ok("PATCH", f"/profiles/{second}", {"name": "Down (copy)"})

    assert "'Down' is restored as 'Down (2)'" in text_of(restored)
    assert renamed["name"] == "Down (copy) (3)"


def test_the_standard_suite_takes_no_name_that_an_edited_member_has(api, scenario):
    path = f"/scenarios/{scenario()}/standard-suite"
    api.ok("PATCH", f"/profiles/{api.post(path)['results'][0]['id']}", {"injections": [bad()]})

    api.post(path)

    assert len(set(names(api))) == 6


def test_the_builder_asks_for_another_name_and_opens_stored_twins(
    api, member, scenario, in_workspace
):
    made, person = scenario(), member()
    first, second = (api.profile(made, bad(), name=name) for name in ("Down", "Other"))
    page = f"/chaos-studio/profiles/{second}"

    for url in (page, "/chaos-studio"):
        refused = saved_with(person, url, {"name": "Down", "injections[0].tool": "pay"})
        assert "has a profile named 'Down'" in text_of(refused)
        assert fields_of(refused)["injections[0].tool"] == "pay"

    Profile.objects.filter(pk=second).update(name="Down", spec=Profile.objects.get(pk=first).spec)
    assert "'Down' is saved" in text_of(saved_with(person, page, {"description": "A twin."}))


def test_the_failures_of_two_searches_are_saved_under_two_names(api, member, shop):
    one, other = (exploration_of(api, "Refund", shop.url, "") for _ in range(2))
    failure, person = other["failures"][0], member()
    failure["profile"]["injections"][0]["fault"]["delay_ms"] = 7
    api.post(f"/explorations/{other['id']}/log", {"first": 0, "findings": {"failures": [failure]}})

    for search in (one, other, one, other):
        person.post(search["url"], {"save": "refund: twice"})

    assert names(api) == ["refund: twice", "refund: twice (2)"]


def test_a_search_whose_lists_are_cut_leads_to_its_log(api, member, shop):
    search, viewer = exploration_of(api, "Refund", shop.url, ""), member("viewer")
    findings = {"notes": [f"This report has 200 of 201 tools. {REST_IS_IN_THE_LOG}"]}
    api.post(f"/explorations/{search['id']}/log", {"first": 0, "findings": findings})

    log = viewer.get(link_to(viewer.get(search["url"]), "Download the search's log"))

    assert log.json() == api.get(f"/explorations/{search['id']}/log")


def test_runs_from_before_a_fault_was_reworded_stay_comparable(api, scenario, in_workspace):
    made = scenario()
    old, new = (api.start(made, inject("*", "empty_response")).id for _ in range(2))
    Run.objects.filter(pk=old).update(faults_digest="an-older-wording")
    migration = ("profiles", "0003_reworded_faults")
    loader = MigrationLoader(connection)

    with transaction.atomic():
        [step] = loader.get_migration(*migration).operations
        step.code(loader.project_state(migration).apps, None)
        digests = {Run.objects.get(pk=pk).faults_digest for pk in (old, new)}
        transaction.set_rollback(True)

    assert digests == {Run.objects.get(pk=new).faults_digest}
