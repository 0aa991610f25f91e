"""What counts as a change of the prompt, for a search that is resumed."""

import pytest

from chaosstudio.engine.search.changes import steady_words


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("It is 11:30 AM on Monday", "It is 2:05 PM on Friday"),
        ("Run 0f8fad5b-dacb-469f-a165-70867728950e", "Run 7c9e6679-7425-40de-944b-e07fc1f90ae7"),
        ("Work in /tmp/tmpqwertyui", "Work in /tmp/tmpa8_x0k2p"),
    ],
)
def test_a_new_time_id_or_path_is_no_change(one, other):
    assert steady_words(one) == steady_words(other)


def test_a_new_word_is_a_change():
    assert steady_words("Never re-send a refund") != steady_words("Never re-check a refund")
