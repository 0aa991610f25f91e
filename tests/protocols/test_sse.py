from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from chaosstudio.protocols.sse import SseEvent, SseParser

lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=8).map(str.encode)
events = st.tuples(
    st.lists(lines, min_size=1, max_size=3),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.lists(
        st.sampled_from([b": keep-alive", b"id: 7", b"event: message", b"retry: 5"]), max_size=2
    ),
)


def encoded(data, ending, others):
    return b"".join(line + ending for line in [*others, *(b"data: " + line for line in data), b""])


def parse(stream, cuts):
    parser, edges = (
        SseParser(),
        sorted({0, len(stream), *(cut % (len(stream) + 1) for cut in cuts)}),
    )
    return [event for a, b in pairwise(edges) for event in parser.feed(stream[a:b])], parser.pending


@given(st.lists(events, max_size=5), st.lists(st.integers(0, 500), max_size=60))
def test_any_chunking_gives_the_same_events(sent, cuts):
    parsed, _ = parse(b"".join(encoded(*event) for event in sent), cuts)

    assert [event.data for event in parsed] == [b"\n".join(data) for data, _, _ in sent]


@given(
    st.lists(st.sampled_from([b"\r", b"\n", b"data:", b"x", b"\xff"])).map(b"".join),
    st.lists(st.integers(0, 99)),
)
def test_no_byte_is_lost_or_added_whatever_the_stream(stream, cuts):
    parsed, pending = parse(stream, cuts)

    assert b"".join(event.raw for event in parsed) + pending == stream


@given(events, st.lists(lines.filter(bool), min_size=1, max_size=3))
def test_replacing_the_data_keeps_the_other_fields(sent, new_lines):
    event = SseEvent(encoded(*sent))

    [changed] = SseParser().feed(event.with_data(b"\n".join(new_lines)).raw)

    assert changed.data == b"\n".join(new_lines)
    assert changed.values(b"id") == event.values(b"id")


@given(
    st.lists(st.sampled_from([b"\r", b"\n", b"data: ", b"data:", b"event:", b"x"])).map(b"".join)
)
def test_an_events_data_is_that_of_its_lines_in_any_form(raw):
    assert SseEvent(raw).data == b"\n".join(SseEvent(raw).values(b"data"))


def test_a_byte_order_mark_and_a_missing_space_are_accepted():
    assert [event.data for event in SseParser().feed(b"\xef\xbb\xbfdata:{}\n\n")] == [b"{}"]
