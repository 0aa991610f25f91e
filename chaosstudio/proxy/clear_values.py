"""What a run's record already holds in clear."""

import threading
from collections import deque
from collections.abc import Iterable

from chaosstudio.credentials.redaction import not_shown_in
from chaosstudio.data.jsondata import Json, as_text
from chaosstudio.domain.events import CallStart, Outcome
from chaosstudio.domain.pieces import Piece

MAX_BYTES, OVERHEAD_BYTES = 256 << 10, 256


class ClearValues:
    """The latest arguments and replies that were stored for a run. Safe from any thread.

    A value that they show in clear must stay so. Masked from now on, it would differ from itself,
    and would be no better hidden.
    """

    def __init__(self) -> None:
        self._values: deque[tuple[Json, int]] = deque()
        self._size, self._lock = 0, threading.Lock()

    def add(self, value: Json, size: int) -> None:
        values, size = self._values, size + OVERHEAD_BYTES
        with self._lock:
            values.append((value, size))
            self._size += size
            while self._size - values[0][1] > MAX_BYTES:
                self._size -= values.popleft()[1]

    def add_calls(self, starts: Iterable[CallStart], outcomes: Iterable[Outcome | None]) -> None:
        replies = (outcome.delivered_response for outcome in outcomes if outcome)
        texts = [as_text(start.arguments) for start in starts]
        for text in (*texts, *(reply.text for reply in replies if reply)):
            self.add(text, len(text))

    def add_pieces(self, pieces: Iterable[Piece]) -> None:
        for text in (as_text(piece.value) for piece in pieces if piece.value is not None):
            self.add(text, len(text))

    def without(self, secrets: Iterable[str]) -> list[str]:
        """Return the secrets that the record does not hold in clear."""
        with self._lock:
            values = [value for value, _ in self._values]
        return not_shown_in("\n".join(map(as_text, values)), secrets)
