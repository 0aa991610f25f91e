"""Predicting, from the profile's triggers, whether one more attempt would have met a fault."""

from bisect import bisect_right
from collections import defaultdict

from chaosstudio.faults.triggers import TriggerContext
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.sources.subjects import differences, subject_of


class FaultForecast:
    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._matched, self._fired = defaultdict(list), defaultdict(list)
        for call in record.calls:
            for index in call.event.start.matched:
                self._matched[index].append(call.seq)
            for effect in call.outcome.effects:
                self._fired[effect.injection].append(call.seq)

    def retry_would_succeed(self, call: Call) -> bool:
        return not self.outage_s(call) and not self.would_fire_again(call)

    def was_retried_reworded(self, call: Call) -> bool:
        """Whether the call just before or after it failed too, on the same tool and subject."""
        neighbours = self._record.calls[max(call.seq - 2, 0) : call.seq + 1]
        return any(
            other.action == call.action
            and other.key != call.key
            and not other.is_clean
            and not any(differences(subject_of(call), subject_of(other)))
            for other in neighbours
        )

    def would_fire_again(self, call: Call) -> bool:
        """Whether the same call would fail again, or the fault gave every reason to think so."""
        if any(f.expires or not f.invites_a_retry for f in self._record.faults_on(call)):
            return True
        return any(self._would_fire(index, call) for index in call.event.start.matched)

    def outage_s(self, call: Call) -> float:
        """For how long the fault on this call took its whole target down."""
        return max((fault.outage_s for fault in self._record.faults_on(call)), default=0)

    def _would_fire(self, index: int, call: Call) -> bool:
        trigger = self._record.injections[index].trigger
        count = bisect_right(self._matched[index], call.seq) + 1
        step = call.seq + 1 if call.event.start.step is None else call.event.start.step
        spent = trigger.times and bisect_right(self._fired[index], call.seq) >= trigger.times
        return not spent and trigger.is_due(TriggerContext(self._record.seed, index, count, step))
