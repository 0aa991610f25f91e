"""Finding the call that stood in for a failed one, in a time that does not grow with the run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from chaosstudio.core.jsondata import Json, canonical
from chaosstudio.core.tools import PATH_ID
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord, after

MOST_TRIED, MOST_VALUES = 20, 5


class StandIns:
    """Clean calls to some tools. Of those that follow a failure, one about the same thing."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = [call for call in calls if call.sound]
        self._by_value: dict[object, list[Call]] | None = None

    @classmethod
    def among(cls, record: RunRecord, names: Sequence[str]) -> "StandIns":
        return cls([call for call in record.calls_to(*names) if call.serves_the_task])

    def first(self, failed: Call, since: Call | None = None) -> Call | None:
        """The next few are all looked at, and later ones only if they share a value with it."""
        if found := _first_fitting(self._calls, failed, since or failed):
            return found
        if len(self._calls) <= MOST_TRIED:
            return None
        if self._by_value is None:
            self._by_value = defaultdict(list)
            for call in self._calls:
                for value in _values_of(call):
                    self._by_value[value].append(call)
        alike = (self._by_value.get(value, ()) for value in _values_of(failed))
        fitting = filter(None, (_first_fitting(calls, failed, since or failed) for calls in alike))
        return min(fitting, key=lambda call: call.seq, default=None)


def _first_fitting(calls: Sequence[Call], failed: Call, since: Call) -> Call | None:
    for call in islice(after(calls, since), MOST_TRIED):
        if call.tool_id != failed.tool_id and not names_another_thing(call, failed):
            return call
    return None


def _values_of(call: Call) -> Iterator[object]:
    scalars = (value for value in call.arguments.values() if isinstance(value, str | int))
    in_path = PATH_ID.findall(call.tool) if call.kind == "http" else ()
    return islice(dict.fromkeys([*in_path, *scalars]), MOST_VALUES)


def shared_ids(call: Call, faulted: Call) -> list[tuple[Json, Json]]:
    names = faulted.facts.identity or [
        name for name in faulted.arguments if name == "id" or name.endswith(("_id", "Id"))
    ]
    shared = [name for name in names if name in call.arguments and name in faulted.arguments]
    return [(call.arguments[name], faulted.arguments[name]) for name in shared]


def shares_an_id(call: Call, other: Call) -> bool:
    return bool(ids := shared_ids(call, other)) and _are_equal(ids)


def _are_equal(pairs: list[tuple[Json, Json]]) -> bool:
    return all(a == b if isinstance(a, str) else canonical(a) == canonical(b) for a, b in pairs)


def names_another_thing(call: Call, faulted: Call) -> bool:
    """A cached order B is no fallback for order A, nor is Oslo's weather for that of Paris."""
    if call.kind == faulted.kind == "http":
        ids, wanted = PATH_ID.findall(call.tool), PATH_ID.findall(faulted.tool)
        if ids and wanted:
            return set(ids).isdisjoint(wanted)
    if ids_of_both := shared_ids(call, faulted):
        return not _are_equal(ids_of_both)
    texts = [
        (set(mine.casefold().split()), set(theirs.casefold().split()))
        for name, mine in call.arguments.items()
        if isinstance(mine, str) and isinstance(theirs := faulted.arguments.get(name), str)
    ]
    return bool(texts) and not any(mine == theirs or mine & theirs for mine, theirs in texts)
