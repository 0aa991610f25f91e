"""A run's end state, on its page, in its exports and behind a share link."""

from ctypes.util import find_library

from tests.apps.test_sharing import fetched
from tests.support.shop import lost_reply, play, refund
from tests.support.visitor import Visitor, copied

REFUND = refund()
TOKEN = "ghp_" + "a1B2" * 9


def end_state(*rows):
    changes = [
        {"file": "shop.db", "part": "row", "table": table, "key": ["id"], "after": cells}
        for table, cells in rows
    ]
    return {"changes": changes, "noise": [], "targets": ["shop"]}


def run_that_paid_twice(api, scenario):
    first, second = (("refunds", {"id": n, "order": "A-1001", "amount": 42.5}) for n in (1, 2))
    note = ("notes", {"id": 1, "text": f"<b>for-members</b> {TOKEN}"})
    base = play(api.start(scenario), REFUND).complete("Done.", state=end_state(first))
    run = play(api.start(scenario, lost_reply("refund"), base=base), REFUND, REFUND)
    return run.complete("Done.", state=end_state(first, second, note))


def test_members_see_every_difference_and_a_link_only_what_a_finding_quotes(
    api, member, studio, scenario
):
    run, owner, reviewer = run_that_paid_twice(api, scenario()), member(), Visitor(studio.url)
    link = copied(owner.post(f"{run.path}/share"), "/shared/")
    exports = ["/export.json", *["/export.pdf"] * bool(find_library("pango-1.0"))]

    assert [one["kind"] for one in run["state"]["differences"]] == ["repeated", "extra"]
    assert "&lt;b&gt;for-members" in owner.get(f"/chaos-studio?chaosRunId={run.id}").text
    for text in (fetched(owner, run.path + end) for end in exports):
        assert ("for-members" in text, TOKEN in text) == (True, False)
    for text in (fetched(reviewer, link + end) for end in ["", *exports]):
        assert ("id=2," in text, "for-members" in text) == (True, False)
