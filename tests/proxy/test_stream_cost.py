"""What it costs to damage a long stream."""

import json
import time

import pytest

from chaosstudio.domain.reply import Payload
from tests.protocols.test_stream_edits import MODELS, adapter_of, join
from tests.support.replies import FORMS, framed, orders


@pytest.mark.parametrize("form", [*MODELS, FORMS["A2A 1.0, streamed"]], ids=lambda form: form.name)
@pytest.mark.verify
def test_the_time_to_edit_a_stream_grows_with_its_length_and_no_faster(form):
    def seconds(count):
        events, adapter = form.write(orders()), adapter_of(form)
        at = next(n for n, event in enumerate(events) if "night" in json.dumps(event))
        raw, start = (
            framed(events[:at] + events[at : at + 1] * count + events[at:]),
            time.process_time(),
        )
        true = join(form, raw)
        assert adapter.edit_stream(raw, true, adapter.with_payload(true, Payload())) != raw
        return time.process_time() - start

    assert seconds(20_000) < 25 * seconds(2_000)
