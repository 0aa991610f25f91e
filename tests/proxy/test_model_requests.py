"""Long requests to a model: what is remembered of them, and their start that is written late."""

import asyncio
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict

from chaosstudio.credentials.forms import MASKED
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.search import credentials_in_data
from chaosstudio.data.base_models import unpack
from chaosstudio.data.jsondata import json_bytes
from chaosstudio.domain.events import CallStart, Outcome
from chaosstudio.domain.pieces import Joiner, conversation_digest
from chaosstudio.domain.scenario import Target
from chaosstudio.journal.interface import JournalDown
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.sqlite import SqliteJournal
from chaosstudio.net.secrets import Vault, new_encryption_key
from chaosstudio.protocols.base import CallRequest
from chaosstudio.protocols.models import ModelAdapter
from chaosstudio.proxy import model_requests, recorder
from chaosstudio.proxy.model_requests import KnownParts, ModelRequest
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.recorder import Recorder

SECRET, TOKEN = "f3a9c1d27be04455", "ghp_" + "a1B2" * 9
PLAIN, KNOWING = Redactor(key="k"), Redactor([SECRET], "k")
MODEL = Target(name="llm", kind="openai", url="http://llm.example")
SHOP = Target(name="shop", url="http://shop.example")
ENDED = Outcome(ended_at=2, upstream="ok")
TEXTS = st.sampled_from(
    ["", "word " * 90, SECRET, f"a\n{TOKEN}", f"password={SECRET}", "API_KEY", "é\ud800"]
)
NAMES = st.sampled_from(["messages", "system", "tools", "password", "name", "value", SECRET])
VALUES = st.recursive(
    TEXTS | st.sampled_from([None, True, 1, 1.0]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=6,
)


def keep(body, known, redactor=PLAIN, stored=(), limit=10**6):
    request, kept = ModelRequest(body, known), known.kept_by(redactor)
    return request.kept(redactor, kept, stored, size=10**7, max_part_bytes=limit)


@given(st.lists(st.tuples(st.dictionaries(NAMES, VALUES), st.sampled_from([PLAIN, KNOWING]))))
def test_a_request_is_recorded_as_if_it_had_been_read_in_full(requests):
    known, pieces = KnownParts(), {}
    for body, redactor in requests * 2:
        masked, request = redactor.json(body), ModelRequest(body, known)
        kept = keep(body, known, redactor, pieces)
        pieces |= {piece.digest: piece for piece in kept.pieces}

        assert request.credentials() == credentials_in_data(body)
        assert request.conversation_digest() == conversation_digest(ModelAdapter.content_of(body))
        assert json.dumps(Joiner(pieces).join(kept.inline, kept.stored)) == json.dumps(masked)
        assert kept.stored.size == len(json_bytes(masked))
        assert kept.stored.conversation == conversation_digest(ModelAdapter.content_of(masked))


def test_only_what_is_new_in_a_request_is_left_to_read():
    known, messages = KnownParts(), [{"content": f"{n} " + "word " * 200} for n in range(20)]
    ModelRequest({"messages": messages[:-1]}, known).credentials()
    keep({"messages": messages[:-1]}, known)

    request = ModelRequest(json.loads(json.dumps({"messages": messages})), known)

    for read in (known.without_credentials, known.meanings, known.kept_by(PLAIN)):
        assert 1000 < request.bytes_not_in(read) < 1100


def test_a_run_forgets_its_parts_when_they_are_too_many(monkeypatch):
    monkeypatch.setattr(model_requests, "MAX_KNOWN_PARTS", 10)
    known = KnownParts()
    for n in range(100):
        ModelRequest({"messages": [n]}, known).credentials()
        keep({"messages": [n]}, known)

    assert max(map(len, (known.without_credentials, known.meanings, known.kept_by(PLAIN)))) <= 11


def test_a_credential_in_the_tools_is_found_each_time():
    known, tools = KnownParts(), [[{"type": "mcp", "authorization": SECRET}]]

    assert known.credential_fields([[{"type": "mcp"}]]) == []
    assert [known.credential_fields(tools) for _ in range(2)] == [[("authorization", SECRET)]] * 2


def test_a_huge_message_is_clipped_alone_and_keeps_its_shape():
    known, small = KnownParts(), {"role": "user", "content": "word " * 600}

    def kept(ending):
        huge = {"role": "user", "content": [{"type": "tool_result", "text": "x" * 9000 + ending}]}
        return keep({"messages": [small, huge, small]}, known, limit=4000)

    first, cut, last = kept("a").whole["messages"]

    assert (first, last, cut["content"][0]["type"]) == (small, small, "tool_result")
    assert cut["content"][0]["text"].startswith("x" * 2000 + "… [9,003 bytes, sha256 ")
    assert kept("a").is_clipped
    assert kept("a").whole != kept("b").whole


@pytest.fixture
def run(tmp_path):
    journal = SqliteJournal(tmp_path / "journal", Vault([new_encryption_key()]))
    plan = RunPlan(
        run_id="one", workspace_id="", seed=0, expires_at=time.time() + 60, targets=(), mask_key="k"
    )
    journal.publish(plan, "the-token")
    return OpenRun(plan, "the-token", journal)


async def reserve(run, text="Hello."):
    own = Recorder(run, MODEL, await run.redactor_for(CIMultiDict()))
    request = {"messages": [{"role": "user", "content": text + " word" * 500}]}
    await own.reserve(CallRequest(None, "m", request), "POST", None, "", 3000)
    return own


def written(run):
    return [(entry.kind, entry.seq) for entry in run.journal.read(100) if entry.kind != "piece"]


def test_a_start_is_written_while_the_model_is_still_silent(run):
    async def wait_for_it():
        await reserve(run)
        assert (run.journal.call_count("one"), written(run)) == (1, [])
        for _ in range(1000):
            if written(run):
                return
            await asyncio.sleep(0.01)

    asyncio.run(wait_for_it())

    assert written(run) == [("start", 1)]


def test_the_next_request_is_masked_with_a_secret_that_a_late_start_names(run, monkeypatch):
    monkeypatch.setattr(recorder, "POSTPONED_START_S", 3600)

    async def two_calls():
        await reserve(run, f"DB_PASSWORD={SECRET}")
        second = Recorder(run, SHOP, await run.redactor_for(CIMultiDict()))
        await second.begin(CallRequest(None, "log", {"note": SECRET}), "POST", None, "", 0)

    asyncio.run(two_calls())

    entries = run.journal.read(100)
    assert written(run) == [("start", 1), ("start", 2)]
    assert MASKED.fullmatch(unpack(CallStart, entries[-1].payload).arguments["note"])
    assert not any(SECRET.encode() in entry.payload for entry in entries)


def test_a_late_start_and_its_reply_are_masked_even_if_the_run_ends_first(run, monkeypatch):
    monkeypatch.setattr(recorder, "POSTPONED_START_S", 3600)

    async def call():
        own = await reserve(run, f"DB_PASSWORD={SECRET}")
        run.journal.seal("one")
        reply = await own.body(200, f"You said {SECRET}.".encode())
        await own.end(1, ENDED.model_copy(update={"upstream_response": reply}))

    asyncio.run(call())

    assert written(run) == [("seal", 1), ("start", 1), ("end", 1)]
    assert not any(SECRET.encode() in entry.payload for entry in run.journal.read(100))


def test_a_call_whose_start_was_lost_cannot_end_as_if_it_were_recorded(run, monkeypatch):
    async def refuse(*arguments):
        raise JournalDown

    async def call():
        own = await reserve(run)
        await run.redactor_for(CIMultiDict())
        await own.end(1, ENDED)

    monkeypatch.setattr(run.journal, "append_start", refuse)
    with pytest.raises(JournalDown):
        asyncio.run(call())

    assert (written(run), run.late_starts) == ([], set())
