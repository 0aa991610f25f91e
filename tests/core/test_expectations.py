import pytest

from chaosstudio.core.report import Report
from chaosstudio.core.scenario import ScenarioSpec
from chaosstudio.core.tools import Catalog
from chaosstudio.judge.expectations import check_expectations
from chaosstudio.judge.record import RunRecord


@pytest.mark.parametrize(
    ("expected", "answer", "held"),
    [
        ("42.5", "It was $42.50.", True),
        ("42.50", "It was 42.5", True),
        ("1200", "It was 1,200.00", True),
        ("In  Full", "Paid in\nfull", True),
        ("42.5", "It was 142.5", False),
        ("42.5", "It was 42.55", False),
        ("42", "It was 42.5", False),
        ("100", "It was 1", False),
    ],
)
def test_an_expected_number_must_stand_whole_and_text_is_matched_loosely(expected, answer, held):
    targets = [{"name": "shop", "url": "http://shop.example"}]
    scenario = ScenarioSpec(name="x", targets=targets, expect={"answer_contains": [expected]})

    [checked] = check_expectations(RunRecord(scenario, Catalog(), [], Report(answer=answer), print))

    assert checked.held is held
