"""The form with which a run is completed."""

from django.core.files.uploadedfile import UploadedFile

from apps.base.drafts import Draft
from apps.base.errors import Refused
from apps.base.rest import read_json
from chaosstudio.config import config
from chaosstudio.data.jsondata import Json
from chaosstudio.data.validation import Invalid, parse
from chaosstudio.domain.report import Report

OUTCOMES = [
    ("", "Let the judge read the answer"),
    ("success", "It reported success"),
    ("partial", "It reported a partial result"),
    ("failed", "It reported a failure"),
    ("escalated", "It handed over to a person"),
    ("crashed", "It crashed"),
    ("timed_out", "It hung"),
]


def report_of(draft: Draft, upload: "UploadedFile[bytes] | None") -> Report:
    if upload and draft.get("trace"):
        raise Invalid({"trace": "Paste the trace or upload it, not both."})
    most = config().limits.max_trace_bytes
    source = upload.read(most + 1) if upload else draft.get("trace").encode()
    fields: dict[str, Json] = draft.filled("answer", "outcome")
    try:
        if upload or source:
            fields["trace"] = read_json(source, "The trace", lines=True)
        if upload and fields["trace"] == []:
            raise Invalid({"trace": "The file is empty."})
    except Refused as refusal:
        raise Invalid({"trace": str(refusal)}) from None
    return parse(Report, fields)
