"""Caches and an index that stay small when a run's replies are large.

Parsed, a reply takes some twenty times the room of its text, and so do the values in it. A run of
ordinary size fits in these whole. Of a larger one, they keep what was used last, and the rest in
a packed form or not at all. Neither changes an answer.
"""

import marshal
import struct
import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from chaosstudio.judge.calls import Call
from chaosstudio.judge.sources.values import Value, ValueKind

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Spellings = dict[Value, str]

MAX_VALUES = 50_000
"""How many values one cache or index holds as Python objects, at about 300 bytes each."""
FEW_VALUES = 50

_KINDS = {kind.value: kind for kind in ValueKind}
_ENTRY = struct.Struct("<6sI")
"""The part of a value's hash that does not choose its bucket, and the number of a call."""
_MANY_CALLS = 16


class Cache(Generic[K, V]):
    """Keeps every item up to the size `small`, and the latest larger ones up to `budget` in all."""

    def __init__(self, budget: int, small: int) -> None:
        self._room, self._small_size = budget, small
        self._small: dict[K, V] = {}
        self._large: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K, make: Callable[[K], V], size_of: Callable[[V], int]) -> V:
        if key in self._small:
            return self._small[key]
        if key in self._large:
            self._large.move_to_end(key)
            return self._large[key][0]
        item = make(key)
        if (size := size_of(item)) <= self._small_size:
            self._small[key] = item
            return item
        self._large[key], self._room = (item, size), self._room - size
        # Two stay whatever their size, since rules compare one reply with another.
        while self._room < 0 and len(self._large) > 2:
            self._room += self._large.popitem(last=False)[1][1]
        return item


class ValuesCache(Generic[K]):
    """Caches the values of each reply, and keeps those of large replies compressed."""

    def __init__(self) -> None:
        self._recent = Cache[K, Spellings](MAX_VALUES, FEW_VALUES)
        self._packed: dict[K, bytes] = {}

    def get(self, key: K, read: Callable[[], Spellings]) -> Spellings:
        return self._recent.get(key, lambda _: self._unpack_or_read(key, read), len)

    def _unpack_or_read(self, key: K, read: Callable[[], Spellings]) -> Spellings:
        if key in self._packed:
            columns = marshal.loads(zlib.decompress(self._packed[key]))
            return {
                Value(_KINDS[kind], text): spelling or text
                for kind, text, spelling in zip(*columns, strict=True)
            }
        if len(found := read()) > FEW_VALUES:
            kinds, texts = [value.kind.value for value in found], [value.text for value in found]
            spellings = [None if said == value.text else said for value, said in found.items()]
            self._packed[key] = zlib.compress(marshal.dumps((kinds, texts, spellings)), 1)
        return found


class CallsByValue:
    """For each value, the calls that hold it, in the order in which they were added.

    The first MAX_VALUES values are the keys of a dict. Any later one is known by its 64-bit hash,
    and takes ten bytes for each call, in one of 65,536 buckets.
    """

    def __init__(self) -> None:
        self._lists: dict[Value, list[Call]] = {}
        self._buckets = defaultdict[int, bytearray](bytearray)
        self._numbered: list[Call] = []

    def add(self, value: Value, call: Call) -> None:
        if value in self._lists or len(self._lists) < MAX_VALUES:
            self._lists.setdefault(value, []).append(call)
            return
        if not self._numbered or self._numbered[-1] is not call:
            self._numbered.append(call)
        bucket, mark = _hashed(value)
        self._buckets[bucket] += _ENTRY.pack(mark, len(self._numbered) - 1)

    def get(self, value: Value) -> list[Call]:
        if value in self._lists or not self._buckets:
            return self._lists.get(value, [])
        bucket, mark = _hashed(value)
        entries, calls, at = self._buckets.get(bucket, b""), [], -1
        while (at := entries.find(mark, at + 1)) >= 0:
            if at % _ENTRY.size == 0:
                calls.append(self._numbered[_ENTRY.unpack_from(entries, at)[1]])
        if len(calls) > _MANY_CALLS:  # Such a list is slow to gather, and small for its calls.
            self._lists[value] = calls
        return calls


def _hashed(value: Value) -> tuple[int, bytes]:
    number = hash(value)
    return number & 0xFFFF, (number >> 16).to_bytes(6, signed=True)
