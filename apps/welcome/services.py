"""The sample experiment: three sample agents, under every type of fault."""

import logging
import time

from django.db import transaction
from django.db.models import Q, QuerySet

from apps.execution.store import EmbeddedStore
from apps.welcome.models import Sample
from apps.workspaces.jobs import Job
from apps.workspaces.models import Workspace

logger = logging.getLogger(__name__)


@transaction.atomic
def start_sample(*, workspace: Workspace) -> Sample:
    sample, _ = Sample.objects.get_or_create(workspace=workspace, status=Sample.Status.RUNNING)
    SAMPLE_JOB.enqueue(sample.pk)
    return sample


def _run_sample(sample: Sample, held: QuerySet[Sample]) -> None:
    # The MCP SDK takes a second to import, and most processes never need it.
    from chaosstudio.demo.sample import run_sample

    status = Sample.Status.FAILED
    try:
        run_sample(EmbeddedStore(sample.workspace))
        status = Sample.Status.DONE
    except Exception:
        logger.exception("The sample experiment failed")
    finally:
        held.update(status=status)


SAMPLE_JOB = Job(
    "welcome.sample",
    Sample,
    pending=lambda: Q(status=Sample.Status.RUNNING),
    run=_run_sample,
    give_up=lambda sample, held: held.update(status=Sample.Status.FAILED),
)


def finish_sample(*, sample: Sample) -> None:
    """Run the sample in this process, or wait for the worker that has got to it first."""
    while sample.status == Sample.Status.RUNNING:
        SAMPLE_JOB.attempt(sample)
        time.sleep(0.1)
        sample.refresh_from_db()
