"""Requests to a model, cut into pieces and put together again."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chaosstudio.data.base_models import pack, unpack
from chaosstudio.domain.pieces import Joiner, Piece, Splitter, StoredRequest

MARKER = {"cache_control": {"type": "ephemeral"}}


class Store:
    def __init__(self):
        self.pieces, self.size = {}, 0

    def add(self, request):
        splitter = Splitter(self.pieces)
        inline, members = splitter.split(request)
        stored = StoredRequest(members=members, size=10**7, conversation="0" * 20)
        packed = {digest: pack(piece) for digest, piece in splitter.new.items()}
        self.pieces |= {digest: unpack(Piece, piece) for digest, piece in packed.items()}
        self.size += len(json.dumps(inline)) + len(pack(stored)) + sum(map(len, packed.values()))
        return inline, unpack(StoredRequest, pack(stored))


def message(n, **more):
    return {"role": "user", "content": [{"text": f"{n} " + "word " * 600, **more}]}


CLIENTS = {
    "appends": lambda n: [*map(message, range(n))],
    "moves a marker": lambda n: [*map(message, range(n - 1)), message(n - 1, **MARKER)],
    "trims": lambda n: [*map(message, range(n // 2, n))],
    "rewrites the start": lambda n: [{"summary": n}, *map(message, range(n // 10 * 5, n))],
    "talks twice": lambda n: [*map(message, range(n % 2, n, 2))],
}


@pytest.mark.parametrize("client", CLIENTS)
def test_stored_bytes_grow_with_the_conversation_and_not_its_square(client):
    store, sizes = Store(), {}
    tools = [{"name": f"tool_{n}", "description": "word " * 50} for n in range(10)]
    for n in range(1, 121):
        request = {"system": "rule " * 600, "tools": tools, "contents": CLIENTS[client](n)}
        kept, sizes[n] = store.add(request), store.size

    assert sizes[120] < 4.4 * sizes[30]
    assert sizes[120] < 1.6 * 120 * len(json.dumps(message(0)))
    assert Joiner(store.pieces).join(*kept) == request


TEXTS = st.sampled_from(["", "a", "\ud800\0", "long " * 100, "\ud800" * 500])
VALUES = st.recursive(
    TEXTS | st.sampled_from([None, True, 1, 1.0]),
    lambda inner: st.lists(inner, max_size=20) | st.dictionaries(TEXTS, inner),
    max_leaves=30,
)


@settings(max_examples=25)
@given(st.lists(st.dictionaries(TEXTS, VALUES), max_size=3))
def test_any_request_comes_back_exactly(requests):
    store = Store()
    kept = [store.add(request) for request in requests]

    joiner = Joiner(store.pieces)
    assert json.dumps([joiner.join(*one) for one in kept]) == json.dumps(requests)


def name(n):
    return f"{n:020x}"


@pytest.mark.parametrize(
    "pieces",
    [
        [{"items": [name(1)]}],
        [{"groups": [name(0)]}],
        [{"groups": [name(1)]}, {"value": 5}],
        [{"value": [""], "texts": [[[0], name(0)]]}],
        [*({"groups": [name(n + 1)] * 9} for n in range(15)), {"items": [name(16)]}, {"value": 1}],
    ],
    ids=["missing", "circular", "no list", "no text", "enormous"],
)
def test_pieces_that_make_no_request_give_none(pieces):
    known = {name(n): Piece(digest=name(n), **piece) for n, piece in enumerate(pieces)}
    stored = StoredRequest(members={"messages": name(0)}, size=10**6, conversation=name(0))

    assert Joiner(known).join({"messages": None}, stored) is None
