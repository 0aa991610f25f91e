"""What unquoted YAML means, and how large it may grow."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chaosstudio.data.yaml_text import ConfigError, YamlText, to_yaml
from chaosstudio.domain.scenario import ToolFacts


@pytest.mark.parametrize(
    "text", ["02134", "NO", "yes", "off", "12:30", "1_000", "2026-03-01", "00.5", "=", ".inf"]
)
def test_what_only_looks_like_another_type_stays_text(text):
    assert YamlText(f"result: {{field: {text}}}").data == {"result": {"field": text}}


@pytest.mark.parametrize(
    ("text", "value"),
    [("0", 0), ("-7", -7), ("0x1F", 31), ("0.5", 0.5), ("1e3", 1e3), ("TRUE", True), ("~", None)],
)
def test_the_core_types_are_read(text, value):
    [read] = YamlText(f"arguments: [{text}]").data["arguments"]

    assert (read, type(read)) == (value, type(value))


def test_a_flag_may_be_spelt_yes_or_no():
    facts = YamlText("{optional: yes, escalates: no}").as_a(ToolFacts)

    assert (facts.optional, facts.escalates) == (True, False)


@settings(derandomize=True, database=None)
@given(st.text("0123456789.e+-_xo:", max_size=5) | st.integers() | st.floats(-1e30, 1e30))
def test_what_is_written_is_read_back_the_same(value):
    [read] = YamlText(to_yaml({"value": [value]})).data["value"]

    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize("anchored", ["{}", "{{? {} : 1}}"])
def test_aliases_count_by_their_size(anchored):
    text = f"a: &a {anchored.format('x' * 10_000)}\nb: [{', '.join(['*a'] * 1000)}]"

    with pytest.raises(ConfigError, match="2,097,152 characters"):
        YamlText(text)
