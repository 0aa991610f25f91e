"""What counts as a credential, and what does not."""

import json
import re
from unittest.mock import patch

import pytest
import re2

from chaosstudio.credentials import forms, search
from chaosstudio.credentials.forms import MASKED
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.search import (
    credential_fields,
    credentials_in,
    credentials_in_data,
    credentials_in_query,
    credentials_in_text,
)
from chaosstudio.domain.identity import CallIdentity
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ToolFacts

VALUE, OTHER = "f3a9c1d27be04455", "0b1d5e77aa90c3f2"
LONG = VALUE + OTHER + "a1b2"


@pytest.mark.parametrize(
    "name",
    ["password", "db_password", "api_key", "X-Api-Key", "accessToken", "client_secret", "token"],
)
def test_a_field_is_found_at_any_depth_and_inside_a_text_block(name):
    data = {"items": [{name: VALUE}]}
    in_a_block = json.dumps({"content": [{"text": json.dumps(data)}]})

    assert credentials_in_data(data) == credentials_in_text(in_a_block) == [VALUE]
    assert credentials_in_text(in_a_block[:-12]) == [VALUE[:-3]], "A fault has cut it short."


def test_a_password_may_look_like_anything():
    passwords = ["[not json", "{braces}", "correct horse", "swordfish"]

    assert credentials_in_data({"password": [*passwords, 123456]}) == [*passwords, "123456"]


@pytest.mark.parametrize(
    "data",
    [
        {"key": VALUE, "idempotency_key": VALUE, "next_page_token": VALUE, "card_token": VALUE},
        {"keyword": VALUE, "max_tokens": 1000000, "token_type": "Bearer", "token": "ethereum"},
        {"code": "password = request.password\ntoken = base64.b64encode(raw)"},
        {"code": "API_KEY=$API_KEY\nSECRET_KEY=new_secret()\npassword = '********'\nAUTH=disabled"},
        {"password_policy": "min12chars", "token": "0x" + "ab12" * 10, "boarding_pass": "window"},
        {"password_last_changed": "2026-08-11T09:14:00Z", "note": "The password reset-form broke."},
        {"name": "REGION", "value": VALUE},
        {"url": "https://example.com/files?key=reports/2026-q1.pdf&page=2"},
    ],
)
def test_data_is_no_credential(data):
    assert credentials_in_data(data) == []


@pytest.mark.parametrize(
    "text",
    [
        f"Your access token is {VALUE}.",
        f"access_token={VALUE}&expires_in=60",
        f"GET https://example.com/v1?key={VALUE} failed",
        f"headers={{'Authorization': 'Bearer {VALUE}'}}",
        f"GITHUB_PAT={VALUE}",
        f"postgres://app:{VALUE}@db/shop",
        f"Set-Cookie: sid={VALUE}; Path=/; HttpOnly",
        f'{{"Set-Cookie": "sid={VALUE}; Expires=Wed, 21 Oct 2026"}}',
        f'{{"env": [{{"name": "SERVICE_API_KEY", "value": "{VALUE}"}}]}}',
        f"https://files.example.com/a.pdf?X-Amz-Date=20260101&X-Amz-Signature={VALUE}",
        f"<login><user>ada</user><password>{VALUE}</password></login>",
        f"CREATE USER ada WITH PASSWORD '{VALUE}'",
        f'- name: RABBITMQ_PASSWORD\n  value: "{VALUE}"',
        f"mysql -u root -p{VALUE} shop",
        f'{{"element": "Password textbox", "text": "{VALUE}"}}',
        f"Your new API key is {VALUE}.",
        f"Log in with the password {VALUE} when needed",
        f"Server=db;Uid=ada;Pwd={VALUE};",
    ],
)
def test_a_credential_is_found_in_prose(text):
    assert set(credentials_in_text(text)) == {VALUE}


@pytest.mark.parametrize(
    ("line", "password"),
    [
        ("DB_PASS={}", "correcthorse"),
        ("DB_PASSWORD={}", "S3cret$Part&2tail"),
        ("PGPASSWORD={}", "48151623"),
        ('password: "{}"', "hunter two 22"),
        ("DATABASE_URL=postgres://app:{}@db/shop", "pa#ss99word"),
        ("https://hooks.slack.com/services/{}", f"T0123ABCD/B0123ABCD/{LONG[:24]}"),
        ("https://{}@o1.ingest.example.com/42", VALUE + OTHER),
    ],
)
def test_all_of_a_password_is_masked_whatever_it_looks_like(line, password):
    assert Redactor().log(f"{line.format(password)}\nDone") == f"{line.format('[redacted]')}\nDone"


NAMES = [
    "password",
    "Passwd",
    "passphrase",
    "db_pwd",
    "apiKey",
    "api_keys",
    "x-token",
    "secret2",
    "credentials",
    "GH_PAT",
    "pat",
    "SENTRY_DSN",
    "auth",
    "bearer",
    "jwt",
    "Cookie",
    "sig",
    "x-signature",
    "appid",
    "key",
    "tokené",
    "user",
]
FORMS = [
    *(f"NAME{sign}VALUE" for sign in ("=", " = ", ": ", " is ", " is: ", '\\": \\"', " ")),
    *("?NAME=VALUE", "; NAME=VALUE", "<NAME>VALUE</NAME>", "name: NAME\n value: VALUE"),
    *("NAME 'VALUE'", "NAME: a=VALUE;", "identified by 'VALUE'", "mysql -u me -pVALUE"),
    *("mariadb -pVALUE", "API key VALUE", "secret key is VALUE", "access key: VALUE", ";pwd=VALUE"),
]


@pytest.mark.parametrize("form", FORMS)
def test_the_quick_checks_rule_out_no_credential(form):
    texts = [f"A key. {form.replace('NAME', name).replace('VALUE', LONG)} ." for name in NAMES]
    anything = re2.compile(b"")

    with patch.multiple(search, _MAY_BE_LABELLED=anything, _MAY_BE_ASSIGNED=anything):
        expected = [*map(credentials_in_text, texts)]

    assert any(expected)
    assert [*map(credentials_in_text, texts)] == expected


def test_an_answer_keeps_what_the_judge_may_need():
    answers = ["Your token is AB12CD34.", '{"password": "not changed"}', f"GITHUB_PAT={VALUE}"]

    assert [{*Report(answer=one).credentials} for one in answers] == [set(), set(), {VALUE}]


def test_a_key_in_a_query_must_look_generated():
    assert credentials_in_query({"key": VALUE}) == [VALUE]
    assert credentials_in_query({"key": "PROJ-1234"}) == []


@pytest.mark.parametrize(
    "words",
    [
        ["-H", f"Authorization: Bearer {VALUE}"],
        [f"-HX-Api-Key: {VALUE}"],
        [f"--header=Authorization:{VALUE}"],
        ["--api-key", VALUE],
        [f"--token={VALUE}"],
        ["-e", f"DB_PASS={VALUE}"],
        ["--user", f"ada:{VALUE}"],
        ["--config", json.dumps({"apiKey": VALUE})],
        ["sh", "-c", f"agent --password {VALUE}"],
    ],
)
def test_a_credential_is_found_in_a_command_line(words):
    assert set(credentials_in(words)) - {""} == {VALUE}


@pytest.mark.parametrize(
    "words",
    [
        ["--keyword", "refunds"],
        ["MAX_TOKENS=100000", "--max-tokens", "100000"],
        ["--token-file", "token.txt", "--sort-key", "created_at", "--no-auth", "agent.py"],
        ["-H", "Accept: application/json"],
    ],
)
def test_an_ordinary_option_is_no_credential(words):
    assert [*credentials_in(words)] == []


@pytest.mark.parametrize(
    "text",
    [
        f"ghp_{LONG}",
        f"one\nsk-proj-{LONG}",
        f"mysql://root:{VALUE}@db",
        f"-----BEGIN PRIVATE KEY-----\n{LONG}\n{LONG}\n-----END PRIVATE KEY-----",
    ],
)
def test_what_has_the_form_of_a_credential_is_masked_unasked_and_alike_in_json(text):
    redactor = Redactor(key="k")

    plain, in_json = redactor.text(text), json.loads(redactor.text(json.dumps(text)))

    assert VALUE not in plain
    assert in_json == plain == redactor.text(plain)


def test_no_token_is_so_short_that_its_search_is_skipped():
    shortest = min(re._parser.parse(form).getwidth()[0] for form in forms._VENDOR_FORMS)

    assert shortest >= forms.SHORTEST_TOKEN
    assert MASKED.fullmatch(Redactor().text("AKIA" + "B7" * 8))
    assert Redactor().text("ftp://a:b7@c") == "ftp://a:[redacted]@c"


def test_a_token_has_one_mask_whether_or_not_it_was_known():
    token = f"ghp_{LONG}"

    assert Redactor(key="k").text(token) == Redactor([token], "k").text(token)


@pytest.mark.parametrize("data", [{"token": VALUE}, {"text": f"Use access_token={VALUE} now."}])
def test_a_replay_can_tell_that_a_mask_stands_for_an_issued_token(data):
    masked = Redactor([VALUE], "k").json({"content": [{"text": json.dumps(data)}]})

    assert [bool(MASKED.fullmatch(value)) for _, value in credential_fields(masked)] == [True]


@pytest.mark.parametrize(
    ("name", "more", "is_the_same"),
    [
        ("access_token", {"id": 1}, True),
        ("token", {"id": 1}, True),
        ("token", {}, False),
        ("password", {"id": 1}, False),
        ("page_token", {"id": 1}, False),
        ("card_token", {"id": 1}, False),
    ],
)
def test_masks_do_not_change_whether_two_calls_are_the_same(name, more, is_the_same):
    calls = [{name: VALUE, **more}, {name: OTHER, **more}]

    for arguments in (calls, Redactor([VALUE, OTHER], "k").json(calls)):
        first, second = (CallIdentity.of(one, ToolFacts()).identity for one in arguments)
        assert (first == second) is is_the_same
