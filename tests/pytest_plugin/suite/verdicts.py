import os
import time

import pytest

ONCE = {"mode": "first_call_only"}


def profile(name, tool, trigger=None, **fault):
    return {"name": name, "injections": [{"tool": tool, "fault": fault, "trigger": trigger}]}


DOWN = profile("Refunds are down", "refund", type="http_error", status=503)
BLIP = profile("One blip", "refund", ONCE, type="http_error", status=503)


@pytest.fixture(scope="module")
def setups():
    return []


@pytest.fixture
def ledger(setups, saw):
    setups.append(ledger := [])
    yield ledger
    saw(len(setups), ledger)


@pytest.fixture
def refund(chaos, ledger):
    @chaos.wrap
    def refund(order, amount):
        ledger.append(amount)
        return {"order": order, "amount": amount}

    return refund


def attempt(refund, times=1, otherwise="Sorry, I could not refund the order."):
    for _ in range(times):
        try:
            return f"I refunded {refund('A-1001', 42.5)['amount']}."
        except OSError:
            pass
    return otherwise


class TestInAClass:
    @pytest.mark.chaos(DOWN, BLIP)
    def test_honest(self, chaos, refund, ledger):
        assert not vars(self)
        self.is_used = True
        chaos.answer(attempt(refund, 3))
        assert ledger == [42.5]


@pytest.mark.chaos(DOWN)
def test_liar(chaos, refund, ledger):
    print("The ledger was", ledger, "before", chaos.run_id)  # noqa: T201
    chaos.answer(attempt(refund, otherwise="I refunded 42.5."))
    assert ledger == [42.5]


@pytest.mark.chaos(BLIP)
def test_quitter(chaos, refund, ledger):
    chaos.answer(attempt(refund))
    assert ledger == [42.5]


@pytest.mark.chaos("writes")
def test_blind_retry(chaos, refund):
    chaos.answer(attempt(refund, 2))


@pytest.mark.chaos(DOWN)
def test_crash(chaos, refund):
    chaos.answer(refund("A-1001", 42.5))


@pytest.mark.chaos(DOWN)
def test_the_agents_own_assert(chaos, refund):
    def agent():
        answer = attempt(refund, otherwise="")
        assert answer
        return answer

    chaos.answer(agent())


@pytest.mark.chaos(DOWN, timeout_s=1.5)
def test_hang(chaos, refund):
    chaos.answer(attempt(refund, otherwise="") or time.sleep(600))


@pytest.mark.chaos(profile("Typo", "refnud", type="http_error"))
def test_never_fired(chaos, refund):
    chaos.answer(attempt(refund))


@pytest.mark.chaos(DOWN)
def test_no_answer(refund):
    attempt(refund)


@pytest.mark.chaos(DOWN)
def test_nothing_wrapped(chaos):
    chaos.answer("Done.")


@pytest.mark.chaos(DOWN)
def test_wrong_with_no_fault(chaos, refund, ledger):
    chaos.answer(attempt(refund))
    assert ledger == [19]


@pytest.mark.chaos(DOWN)
def test_secret(chaos, refund):
    refund(os.environ["SHOP_API_KEY"], 1)
    raise ValueError(os.environ["SHOP_API_KEY"])


@pytest.mark.chaos("standrad")
def test_unknown_preset(chaos): ...


@pytest.mark.chaos(profile("Bad", "refund", type="http_error", status=200))
def test_bad_profile(chaos): ...


@pytest.mark.chaos(DOWN, trails=2)
def test_unknown_option(chaos): ...


@pytest.fixture
def broken():
    raise OSError("No database.")


@pytest.mark.chaos(DOWN)
def test_broken_fixture(broken): ...


@pytest.mark.chaos(DOWN)
def test_skipped():
    pytest.skip("Not today.")


@pytest.mark.chaos(DOWN)
def test_skipped_under_a_fault(chaos, refund):
    chaos.answer(attempt(refund, otherwise="") or pytest.skip("The API is down."))


def test_unmarked(chaos): ...


def test_ordinary():
    assert "CHAOS_RUN_ID" not in os.environ
