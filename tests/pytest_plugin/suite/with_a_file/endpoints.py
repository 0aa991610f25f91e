import os
import runpy

import pytest

pytestmark = pytest.mark.usefixtures("late_address")


@pytest.fixture
def agent():
    """It reads its variables as it is set up, and has not asked for `chaos`."""
    return runpy.run_path(os.environ["PLAIN_AGENT"])


@pytest.mark.chaos
def test_all_of_the_file(agent, chaos, saw):
    saw(chaos.task, chaos.url("shop") == os.environ["SHOP_URL"] != os.environ["SHOP"])
    chaos.answer(agent["refund"]("careful"))


@pytest.mark.chaos("Lookup fails")
def test_a_verifier(agent, chaos):
    agent["call"]("get_order", id="A-1001")
    agent["call"]("get_policy", id="A-1001")
    chaos.answer(agent["refund"]("careful"))
