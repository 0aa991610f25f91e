import json
import re
from urllib.parse import quote, quote_plus

from hypothesis import assume, given
from hypothesis import strategies as st

from chaosstudio.credentials.forms import MASKED
from chaosstudio.credentials.redaction import Redactor, mask_key
from chaosstudio.credentials.search import secrets_in
from chaosstudio.data.text_search import MAX_PLAIN_SEARCHES, TextSearch

KEY = mask_key("a lasting secret", "scenario", "one")
SECRETS = st.one_of(
    st.text('ab1/"\\ %+é[]', min_size=6, max_size=12),
    st.text("0123456789abcdef", min_size=6, max_size=8),
    st.text(min_size=6, max_size=30),
)
SOME_SECRETS = st.lists(SECRETS, min_size=1, max_size=25, unique=True)


@given(SOME_SECRETS)
def test_different_secrets_stay_different(secrets):
    masks = Redactor(secrets, KEY).json(secrets)

    assert len(set(masks)) == len(secrets)
    assert all(re.fullmatch(r"\[redacted:[0-9a-f]{8,12}\]", mask) for mask in masks)


@given(SECRETS, SOME_SECRETS)
def test_a_secret_has_one_mask_whatever_else_is_known_and_whenever_it_was_learnt(secret, others):
    alone, late = Redactor([secret], KEY), Redactor(others, KEY).knowing([secret])

    assert alone.text(secret) == late.text(secret) == alone.for_damage.text(secret) != secret


@given(SECRETS)
def test_a_secret_has_one_mask_in_every_spelling(secret):
    in_json = json.dumps(secret)[1:-1]
    spellings = [
        secret,
        quote(secret),
        quote(secret, safe=""),
        quote_plus(secret),
        in_json,
        in_json.replace("/", "\\/"),
        json.dumps(in_json)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
    ]

    assert len(set(Redactor([secret], KEY).json(spellings))) == 1


@given(SOME_SECRETS, st.data())
def test_nothing_of_a_secret_stays_and_a_second_pass_changes_nothing(secrets, data):
    pieces = data.draw(st.lists(st.sampled_from(secrets) | st.text("ab1 ", max_size=3)))
    redactor = Redactor(secrets, KEY)

    redacted = redactor.text("".join(pieces))

    assert not any(secret in rest for secret in secrets for rest in MASKED.split(redacted))
    assume(not any("[" in secret or "]" in secret for secret in secrets))
    assert redactor.text(redacted) == redacted


@given(SECRETS)
def test_a_mask_cannot_be_made_without_the_key(secret):
    keys = (KEY, mask_key("a lasting secret", "scenario", "two"), mask_key("", "scenario", "one"))

    assert len({Redactor([secret], key).text(secret) for key in keys}) == 3


def test_secrets_that_overlap_are_both_masked():
    redactor = Redactor(["abcdef", "defghijklm"], KEY)

    assert redactor.text("abcdefghijklm") == redactor.text("abcdef") + redactor.text("defghijklm")


def test_a_mask_is_not_masked_again():
    mask = Redactor(["hunter22"], KEY).text("hunter22")

    assert Redactor([mask, mask[10:18], "redacted"], KEY).text(mask) == mask


def test_the_plain_mask_of_older_runs_and_of_messages_is_a_mask_too():
    assert MASKED.fullmatch(plain := Redactor(["hunter22"]).text("hunter22"))
    assert plain == "[redacted]"


def test_a_bearer_token_has_the_mask_of_the_token_alone():
    redactor = Redactor([*secrets_in([("Authorization", "Bearer hunter22")])], KEY)

    assert redactor.text("Bearer hunter22") == "Bearer " + redactor.text("hunter22")


def test_json_stays_json_when_a_number_in_it_is_a_secret():
    redactor = Redactor(["123456"], KEY)
    mask, inner = redactor.text("123456"), json.dumps({"pin": 123456})

    reply = json.loads(redactor.text(json.dumps({"pin": 123456, "total": 42.5, "text": inner})))

    assert (reply["pin"], reply["total"], json.loads(reply["text"])) == (mask, 42.5, {"pin": mask})


def test_a_runs_own_url_is_equal_to_its_base_runs():
    base, chaos = (
        Redactor([], KEY, token).text(f"/r/{token}") for token in ("aaaaaaaa", "bbbbbbbb")
    )

    assert base == chaos
    assert MASKED.search(base)


@given(st.sets(st.text("ab", min_size=2, max_size=6), max_size=8), st.text("ab", max_size=40))
def test_a_search_for_many_texts_finds_the_longest_at_each_place(needles, text):
    others = {f"other {number}" for number in range(MAX_PLAIN_SEARCHES)}
    at = [[one for one in needles if text.startswith(one, start)] for start in range(len(text))]

    found = TextSearch(needles | others, 2).matches(text)

    assert [*found] == [(start, max(ones, key=len)) for start, ones in enumerate(at) if ones]


def test_a_secret_has_the_same_mask_among_thousands():
    secrets = [f"sk-live-{number:06}" for number in range(5000)]

    masks = Redactor(secrets, KEY).text(" ".join(secrets)).split()

    assert len(set(masks)) == len(secrets)
    assert masks[-1] == Redactor(secrets[-1:], KEY).text(secrets[-1])


def test_very_long_secrets_are_masked_whole_and_stay_different():
    start = "".join(map(str, range(3000)))

    one, other = Redactor([f"{start}a", f"{start}b"], KEY).json([f"{start}a", f"{start}b"])

    assert one != other
    assert MASKED.sub("", one + other) == ""


def test_a_secret_is_masked_as_other_languages_write_it_in_json():
    redactor = Redactor(["a&b+c<d1"], KEY)

    for spelling in (r"a\u0026b+c\u003cd1", r"a\u0026b\u002Bc\u003Cd1"):
        assert redactor.text(spelling) == redactor.text("a&b+c<d1")
