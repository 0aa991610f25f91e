"""Which runs overlap an outage, given what the proxies have reported."""

import pytest

from chaosstudio.journal.presence import Liveness, Presence

NOW, START, END = 1000, 900, 950


def proxy(began=0, seen=NOW, **fields):
    return Presence(id="p", role="proxy", began=began, seen=seen, **fields)


@pytest.mark.parametrize(
    "proxies",
    [
        [proxy()],
        [proxy(seen=920, stopped=True), proxy(began=910)],
        [proxy(seen=800), proxy(began=850)],
        [proxy(seen=960)],
        [proxy(outages=[(800, 899), (951, 990)])],
    ],
    ids=["steady", "rolling restart", "died before", "died after", "cut off at other times"],
)
def test_a_run_that_was_served_throughout_has_no_outage(proxies):
    assert Liveness(NOW, proxies).outage(START, END) is None


@pytest.mark.parametrize(
    ("proxies", "cause"),
    [
        ([], "No proxy was running"),
        ([proxy(began=910)], "No proxy was running"),
        ([proxy(seen=920, stopped=True), proxy(began=921)], "No proxy was running"),
        ([proxy(seen=920), proxy()], "A proxy died"),
        ([proxy(seen=899.5), proxy()], "A proxy died"),
        ([proxy(outages=[(940, 960)]), proxy()], "The journal was down"),
    ],
)
def test_any_time_in_which_a_call_may_have_failed_is_an_outage(proxies, cause):
    assert cause in Liveness(NOW, proxies).outage(START, END)


def test_a_proxy_is_awaited_until_it_reports_stops_or_counts_as_dead():
    def awaits(one):
        return Liveness(NOW, [one]).awaits_a_proxy(until=999)

    assert awaits(proxy(seen=995))
    assert not any(map(awaits, [proxy(), proxy(seen=995, stopped=True), proxy(seen=980)]))


def test_a_journal_whose_clock_differs_gives_the_same_answer():
    roster = Liveness(NOW, [proxy(began=890, seen=960, stopped=True)], skew_s=-300)

    assert roster.outage(START + 300, END + 300) is None
    assert roster.outage(START, END)
