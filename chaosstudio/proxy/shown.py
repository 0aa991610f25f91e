"""What a run's record already holds in clear."""

import threading
from collections import deque
from collections.abc import Iterable

from chaosstudio.credentials.redaction import not_shown_in
from chaosstudio.data.jsondata import Json, as_text
from chaosstudio.domain.events import CallStart, Outcome

MOST_SHOWN_BYTES, LEAST_CHARGE = 256 << 10, 256


class Shown:
    """The latest arguments and replies that were stored for a run. Safe from any thread.

    A value that they show in clear must stay so. Masked from now on, it would differ from itself,
    and would be no better hidden.
    """

    def __init__(self) -> None:
        self._values: deque[tuple[Json, int]] = deque()
        self._size, self._lock = 0, threading.Lock()

    def add(self, value: Json, size: int) -> None:
        with self._lock:
            self._values.append((value, size + LEAST_CHARGE))
            self._size += size + LEAST_CHARGE
            while self._size - self._values[0][1] > MOST_SHOWN_BYTES:
                self._size -= self._values.popleft()[1]

    def add_calls(self, starts: Iterable[CallStart], outcomes: Iterable[Outcome | None]) -> None:
        replies = (outcome.delivered_response for outcome in outcomes if outcome)
        texts = [as_text(start.arguments) for start in starts]
        for text in (*texts, *(reply.text for reply in replies if reply)):
            self.add(text, len(text))

    def without(self, secrets: Iterable[str]) -> list[str]:
        """Those of the secrets that have not been shown."""
        with self._lock:
            values = [value for value, _ in self._values]
        return not_shown_in("\n".join(map(as_text, values)), secrets)
