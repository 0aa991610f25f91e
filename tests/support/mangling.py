"""Sound JSON with parts swapped for anything, and all that the proxy asks of a protocol."""

from contextlib import suppress
from random import Random

from hypothesis import strategies as st

from chaosstudio.data.jsondata import ABSENT, json_bytes, nodes, with_value
from chaosstudio.domain.events import Upstream
from chaosstudio.domain.reply import Delivery, Failure, NotApplicable, Reply
from chaosstudio.faults.base import Stage
from chaosstudio.faults.types import FAULTS
from chaosstudio.protocols import PROTOCOLS, data_in_message
from chaosstudio.protocols.base import Request

ODDITIES = (None, True, 0, -1, 1.5, "", "x", "\ud800", '{"a":', [], [None], [[]], [{}], {}, {"": 0})


def mangle(value, rng):
    """Its own parts are among the replacements, so that known keys turn up in odd places."""
    for _ in range(rng.randint(1, 3)):
        places, parts = zip(*nodes(value), strict=True)
        place = rng.choice(places)
        removal = [ABSENT] if place else []
        value = with_value(value, place, rng.choice([*ODDITIES, *removal, rng.choice(parts)]))
    return value


_anything = st.recursive(
    st.sampled_from(ODDITIES) | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=5,
)
chances = st.tuples(st.integers(0, 2**32).map(Random), _anything)
"""Drawing is slow, so one draw seeds many manglings."""


def put_through(kind, path, sound, chance, headers=None, rounds=10):
    """`sound` is a request's body, a reply, and the events of a stream."""
    (rng, anything), (body, reply, events) = chance, sound

    def adapter_for(body):
        return PROTOCOLS[kind](Request("t", "POST", headers or {}, body, path))

    def variants(value):
        return [anything, *(mangle(value, rng) for _ in range(rounds))]

    adapter, replies = adapter_for(body), variants(reply)
    for mangled in variants(body):
        _ask(adapter_for(mangled), kind, rng)
    for mangled in variants(events):
        data = list(map(json_bytes, mangled if isinstance(mangled, list) else [mangled]))
        for one in data:
            adapter.ends_stream(one)
        raw = b"".join(b"data: " + one + b"\n\n" for one in data)
        replies.append(joined := adapter.join_stream(data, b""))
        if isinstance(joined, dict) and adapter.result_of(joined) is Upstream.OK:
            _damage(adapter, joined, kind, rng, raw)
    for message in (one for found in replies for one in adapter.messages(found)):
        data_in_message(kind, message)
        adapter.encode(adapter.with_proxy_urls(message, str))
        if adapter.result_of(message) is Upstream.OK:
            _damage(adapter, message, kind, rng)


def _ask(adapter, kind, rng):
    _send(adapter, adapter.error_reply(Failure(500, "Down", rng.choice(list(Delivery))))[1])
    for call in adapter.calls:
        with suppress(NotApplicable):
            asked = Reply(ask=adapter.ask(call))
            adapter.rewrite_request(_struck(asked, kind, Stage.REQUEST, rng).ask.arguments)


def _damage(adapter, message, kind, rng, stream=None):
    aims = {None: adapter.payload_of(message), **adapter.parts_of(message)}
    part, payload = rng.choice(list(aims.items()))
    with suppress(NotApplicable):
        damaged = _struck(Reply(payload), kind, Stage.MUTATE, rng).payload
        changed = adapter.with_proxy_urls(adapter.with_payload(message, damaged, part), str)
        _send(adapter, changed)
        if stream:
            adapter.edit_stream(stream, message, changed)


def _struck(reply, kind, stage, rng):
    suited = [fault for fault in FAULTS.values() if fault.stage is stage and kind in fault.kinds]
    return rng.choice(suited)().apply(reply, rng)


def _send(adapter, message):
    adapter.encode(message)
    adapter.as_stream(message)
