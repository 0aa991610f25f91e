"""Adding a profile to an experiment file as people write it."""

import pytest

from chaosstudio.data.yaml_text import ConfigError, YamlText
from chaosstudio.engine.file.editing import free_name, with_profile
from chaosstudio.engine.file.schema import ExperimentFile

HEAD = "scenario: {name: Shop, targets: [{name: shop, url: 'http://shop.test'}]}  # Ours\n"
NEW = {"name": "Zoë: #1", "injections": [{"tool": "*", "fault": {"type": "timeout"}}]}


@pytest.mark.parametrize(
    "rest",
    [
        "profiles:\n  - standard  # All\n\n# The gate\ngate: {min_score: 90}\n",
        "profiles:\n- standard",
        "profiles: [standard,]  # All\n",
        "profiles:\r\n  - standard\r\ntrials: 3\r\n",
        "profiles: []\n",
        "profiles:\n  # - standard\ntrials: 3\n",
        "trials: 3\n",
    ],
)
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_the_profile_comes_last_and_every_comment_stays(start, rest):
    text = start + HEAD + rest

    changed = with_profile(text, NEW)

    assert YamlText(changed).as_a(ExperimentFile).profiles[-1].name == NEW["name"]
    assert changed.count("#") == text.count("#") + 1
    assert changed.count("\r") == ("\r" in text) * (changed.count("\n") - 1)


def test_a_list_that_is_shared_through_an_anchor_is_left_alone():
    with pytest.raises(ConfigError, match="cannot be added"):
        with_profile(f"{HEAD}x-all: &all {{profiles: [standard]}}\n<<: *all\n...\n", NEW)


def test_a_name_that_is_taken_gets_a_number():
    assert free_name("Down", {"Down", "Down (2)"}) == "Down (3)"
