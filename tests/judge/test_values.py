import pytest

from chaosstudio.judge.expectations import contains
from chaosstudio.judge.sources.values import ValueKind, possible_values_in, values_in


def exact_values_in(data):
    return {value for value in values_in(data) if value.is_exact}


@pytest.mark.parametrize(
    "spellings",
    [
        [2168.4, "2168.40", "$2,168.40", "2 168,40 €", "2.168,40", "**2'168.40**", "(2168.4);"],
        ["2026-03-04", "4 March 2026", "March 4th", "04.03.2026", "2026/3/4"],
        ["14:30", "2:30 pm", "14:30:00Z"],
        ["A-1001", "a-1001", "WHERE id='A-1001'", "/orders/A-1001", "`A-1001`."],
        ["9fceb02d0ae598e95dc970b74767f19372d61af8", "9fceb02"],
    ],
)
def test_spellings_of_one_value_are_equal(spellings):
    [value] = exact_values_in(spellings[0])

    assert [exact_values_in(other) for other in spellings] == [{value}] * len(spellings)


@pytest.mark.parametrize(("one", "other"), [("42.5", "142.5"), ("A-1", "A-10"), ("4.25", "425")])
def test_values_that_look_alike_differ(one, other):
    assert values_in(one).isdisjoint(values_in(other))


def test_list_markers_keys_and_booleans_are_no_values():
    assert exact_values_in({"line2": True, "text": "1. Pay\n2. Ship", "more": None}) == set()


def test_a_row_of_csv_may_be_read_as_several_numbers():
    numbers = {
        value.text for value in possible_values_in("12,345") if value.kind is ValueKind.NUMBER
    }

    assert numbers == {"12345", "12", "345"}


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
    assert contains(answer, expected) is held
