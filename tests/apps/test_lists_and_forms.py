"""Every list and every form of a workspace that has too much of everything."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.conf import settings
from django.utils.timezone import now
from httpx import Response

from apps.experiments.models import Experiment
from apps.exploration.models import Exploration
from apps.judging.models import Judgement, Reaction
from apps.monitors.models import Alert, Monitor, Round
from apps.registry.models import Benchmark, Listing
from apps.runs.models import Run
from apps.scenarios.models import Revision, Scenario
from apps.verifiers.models import Verifier
from apps.workspaces.models import AuditEntry, Membership
from tests.support.api import Run as ApiRun
from tests.support.html_forms import elements, forms_in, words_in
from tests.support.processes import eventually
from tests.support.shop import DONE, failed_calls, fails
from tests.support.showroom import furnish, suite_of
from tests.support.specimens import copy_of
from tests.support.visitor import text_of

pytestmark = pytest.mark.usefixtures("in_workspace")

MANY = range(100, 126)
"""More than most lists show at once."""


def named(prefix):
    """Names with no digit, since a number at the end would be an agent's version."""
    return [f"{prefix}{str(n).translate(str.maketrans('0123456789', 'abcdefghij'))}" for n in MANY]


def crowd(api, new_api, room):
    """Overfill every list. Returns by page and parameter the texts that it must lead to."""
    run = Run.find(room.run.id)
    scenario, monitor = run.scenario, Monitor.objects.get()
    # An alert about the copies would reorder the lists while they are walked.
    Monitor.objects.update(seen_until=now() + timedelta(days=1))
    base, experiment = run.base_run, Experiment.objects.get(name="Refund in CI")
    benchmark = Benchmark.objects.get(version=2)
    foreign = copy_of(benchmark, workspace=new_api().workspace)
    revision, listing = Revision.objects.filter(scenario=scenario).first(), Listing.objects.get()
    reaction, entry = Reaction.objects.filter(run=run).first(), AuditEntry.objects.first()
    judgement = Judgement.objects.filter(run=run).latest("revision")

    def ids(row, **changes):
        return [str(copy_of(row, **changes).pk) for _ in MANY]

    def names(row, field, prefix, **changes):
        return [getattr(copy_of(row, **{field: one}, **changes), field) for one in named(prefix)]

    failing = [copy_of(run, system_name=name) for name in named("failing")]
    names(base, "system_name", "healthy")
    versions = [copy_of(run, system_name=f"refund-bot 2.{n}", judged_at=now()) for n in range(101)]
    for one in [*failing, *versions]:
        copy_of(reaction, run=one, system_name=one.system_name, tool=f"tool_{one.system_name}")
    own = {"workspace": api.workspace, "monitor": monitor, "is_running": False}
    for name in named("round"):
        Round.objects.create(**own, problem=name)

    for n, name in enumerate(named("judge"), start=run.revision + 1):
        summary = run.summary.model_copy(update={"judge": f"llm:{name}"})
        copy_of(judgement, revision=n, summary=summary)
        Run.objects.filter(pk=run.pk).update(revision=n)

    tools = [*named("get_"), *named("list_")]
    body = {
        "scenario": str(scenario.pk),
        "profile": api.profile(str(scenario.pk), fails("*", {})),
        "recorded_by": "client",
    }
    long, active = (ApiRun(api, api.post("/runs", body)) for _ in "12")
    for one in (long, active):
        api.post(f"{one.path}/events", failed_calls(*tools))
    steps = [f"Thought {n}." for n in range(101)]
    long.complete(DONE, trace=[{"kind": "assistant", "text": text} for text in steps])
    room.pages |= {"long": long["url"], "live": f"{active.path}/live?status=active"}

    cases = named("case") + named("task")
    suite = suite_of(api, "Many cases", "http://shop.test", "", cases)
    room.pages |= {"suite": suite["url"], "cases": f"/scenarios/{suite['scenario']}/cases"}

    return {
        ("suite", "page"): cases,
        ("cases", "page"): cases,
        ("scenarios", "page"): ids(scenario, endpoint_id=None),
        ("scenario", "base_runs"): ids(base),
        ("revisions", "page"): [f"Revision {copy_of(revision, number=n).number}" for n in MANY],
        ("profiles", "page"): ids(run.profile),
        ("runs", "page"): [str(one.pk) for one in failing],
        ("experiments", "page"): ids(experiment),
        ("explorations", "page"): ids(Exploration.objects.get()),
        ("verifiers", "page"): ids(Verifier.objects.first()),
        ("monitors", "page"): ids(monitor, scenario=Scenario.objects.get(name="Restock")),
        ("monitor", "alerts"): names(Alert.objects.first(), "message", "alert"),
        ("monitor", "rounds"): named("round"),
        ("monitor", "results"): [one.system_name for one in versions],
        ("monitor", "versions"): [one.system_name for one in versions[-90:]],
        ("home", "attention"): named("failing"),
        ("home", "agents"): named("healthy"),
        ("investigate", "groups"): named("failing"),
        ("investigate", "tools"): named("tool_failing"),
        ("investigate", "page"): [str(one.pk) for one in failing],
        ("registry", "page"): names(benchmark, "name", "benchmark"),
        ("registry", "results"): names(listing, "system_name", "hidden", benchmark=foreign),
        ("benchmark", "versions"): [str(copy_of(benchmark, version=n).pk) for n in MANY],
        ("benchmark", "results"): names(listing, "system_name", "listed"),
        ("benchmark", "experiments"): [],
        ("audit", "page"): names(entry, "subject", "first") + names(entry, "subject", "second"),
        ("comparison", "history"): named("judge"),
        ("long", "page"): tools,
        ("long", "findings"): tools,
        ("long", "steps"): steps,
        ("live", "calls"): tools,
    }


def next_pages(response):
    """By parameter, each list's count and its link to the next page."""
    found = {}
    navs = "".join(re.findall(r'<nav class="pages".*?</nav>', response.text, re.S))
    for nav in elements(Response(200, text=navs)).iter("nav"):
        parameter = nav.get("aria-label").removeprefix("Pages").removeprefix(" of ") or "page"
        link = nav.find("a[@rel='next']")
        counts = map(int, re.findall(r"\d+", words_in(nav).replace(",", "")))
        found[parameter] = (*counts, None if link is None else response.url.join(link.get("href")))
    return found


def test_every_list_that_is_cut_leads_to_the_rest(api, new_api, shop, member):
    room, owner = furnish(api, shop), member()
    lists = crowd(api, new_api, room)
    eventually(lambda: "Not checked yet" not in owner.get("/").text, timeout=120)

    for (name, parameter), texts in lists.items():
        url, seen, reached = room.pages[name], "", 0
        while url:
            seen += (response := owner.get(url)).text
            first, last, total, url = next_pages(response)[parameter]
            assert first == reached + 1, (name, parameter)
            reached = last
        assert reached == total >= len(texts), (name, parameter)
        assert [text for text in texts if text not in seen] == [], (name, parameter)

    templates = Path(settings.TEMPLATES[0]["DIRS"][0]).rglob("*.html")
    drawn = [
        re.findall(r'parts/pages\.html" [^%]*%}|rel="next"', one.read_text()) for one in templates
    ]
    assert sum(map(len, drawn)) - 1 == len(lists), "A new list needs its place in `crowd`."

    for path, operations in api.get("/schema")["paths"].items():
        if "after" in [one["name"] for one in operations.get("get", {}).get("parameters", ())]:
            check_api_list(api, room, path.removeprefix("/api/v1"))


def check_api_list(api, room, path):
    ids = {
        "runs": room.run.id,
        "scenarios": room.run["scenario"],
        "monitors": room.pages["monitor"],
        "registry": room.pages["benchmark"],
    }
    kind = path.split("/")[1]
    if kind.startswith("investigate") or path.endswith("/history"):
        return  # They take no `limit`, and have tests of their own.
    path = path.replace("{id}", ids.get(kind, "").split("/")[-1])
    whole = api.get(f"{path}?limit=1000")["results"]
    url, walked = f"{path}?limit={len(whole) // 3 + 1}", []
    while url:
        page = api.get(url)
        url, walked = page["next"], walked + page["results"]
    # The registry also holds what other tests publish meanwhile.
    assert [one for one in walked if one in whole] == whole, path


MAKE_SOMETHING_NEW = {
    *("new-scenario", "new-profile", "new-monitor", "new-verifier", "draft", "new-workspace"),
    *("start", "active", "explorations", "publish", "keys", "data", "registry", "cases"),
    *(("members", "note"), ("benchmark", "name"), ("benchmark", "experiment")),
    ("profiles", "scenario"),
}
"""The pages, or a page's forms by their first field, that edit nothing which was saved."""
VERDICT = {"classification": "graceful_retry"}
SAVES = {
    "scenario": ({"task": "Theirs."}, {"task": "Mine."}),
    "case": ({"task": "Theirs."}, {"task": "Mine."}),
    "builder": ({"description": "Theirs."}, {"description": "Mine."}),
    "verifier": ({"rule.text": "Theirs."}, {"rule.text": "Mine."}),
    "edit-monitor": ({"name": "Theirs."}, {"name": "Mine."}),
    "judge": ({"model": "theirs"}, {"model": "mine"}),
    "overridden": ({**VERDICT, "reason": "Theirs."}, {**VERDICT, "reason": "Mine."}),
    "members": ({"name": "Theirs."}, {"name": "Mine."}),
    "benchmark": ({"visibility": "installation"}, {"visibility": "withdrawn"}),
}
"""What two people each type into a page's form, at the same time."""


def send(visitor, form, typed):
    label = min(form.buttons, key=lambda label: not label.startswith("Save"))
    return visitor.post(form.url, {**form.fields, **form.buttons[label], **typed})


def form_with(response, fields):
    forms = [one for one in forms_in(response) if {*fields, "opened_version"} <= one.fields.keys()]
    return next(iter(forms), None)


def test_every_form_keeps_what_was_typed_and_overwrites_no_newer_save(api, shop, member, model):
    room, owner = furnish(api, shop), member()
    api.ok("PUT", "/judge", {"provider": "openai", "url": f"{model.origin}/v1", "model": "m"})
    forms = [
        (name, form)
        for name, url in room.pages.items()
        for form in forms_in(owner.get(url))
        if form.method == "post" and form.shown and not form.url.endswith("/share")
    ]

    unguarded = {
        (name, form.shown[0])
        for name, form in forms
        if "opened_version" not in form.fields
        and not {name, (name, form.shown[0])} & MAKE_SOMETHING_NEW
    }
    assert unguarded == set()

    for name, form in forms:
        too_long = "too long " * (12_000 if len(form.typed) < 3 else 30)
        if typed := {field: f"{n} {too_long}" for n, field in enumerate(form.typed)}:
            refused = send(owner, form, typed)
            assert 400 <= refused.status_code < 500, name
            kept = {text for one in forms_in(refused) for text in one.fields.values()}
            assert [field for field, text in typed.items() if text not in kept] == [], name

    def saved_form(name, fields):
        """An override has the run judged again, and its form returns after that."""
        return eventually(lambda: form_with(owner.get(room.pages[name]), fields))

    for name, (theirs, mine) in SAVES.items():
        opened = saved_form(name, mine)
        assert send(owner, opened, theirs).status_code == 200, name

        refused = send(owner, opened, mine)

        assert refused.status_code == 409, name
        assert (kept := form_with(refused, mine)).fields.items() >= mine.items(), name
        assert saved_form(name, mine).fields.items() >= theirs.items(), name
        replacing = elements(refused).find(".//*[@name='replaced_version']").get("value")
        assert send(owner, kept, {"replaced_version": replacing}).status_code == 200, name
        assert saved_form(name, mine).fields.items() >= mine.items(), name

    member("viewer")
    opened = [one for one in forms_in(owner.get("/settings/members")) if "review" in one.fields][-1]
    send(owner, opened, {"role": "2"})
    assert "A newer version was saved" in text_of(send(owner, opened, {"role": "3"}))
    assert Membership.objects.latest("created_at").role == 2
