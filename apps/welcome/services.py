"""The sample experiment: three sample agents, under every type of fault."""

import logging
import time

from django.db import transaction

from apps.base.leases import claim
from apps.base.waking import wake
from apps.experiments.embedded import EmbeddedStudio
from apps.welcome.models import Sample
from apps.workspaces.models import Workspace

logger = logging.getLogger(__name__)

SAMPLE_TASK = "welcome.sample"


@transaction.atomic
def start_sample(*, workspace: Workspace) -> Sample:
    sample, _ = Sample.objects.get_or_create(workspace=workspace, status=Sample.Status.RUNNING)
    transaction.on_commit(lambda: wake(SAMPLE_TASK, sample.pk))
    return sample


def play_sample(*, sample: Sample) -> None:
    # The MCP SDK takes a second to import, and most processes never need it.
    from chaosstudio.demo.sample import play_all

    with claim(Sample.objects.filter(pk=sample.pk, status=Sample.Status.RUNNING)) as mine:
        if mine is None:
            return
        status = Sample.Status.FAILED
        try:
            play_all(EmbeddedStudio(sample.workspace))
            status = Sample.Status.DONE
        except Exception:
            logger.exception("The sample experiment failed")
        finally:
            mine.update(status=status)


def finish_sample(*, sample: Sample) -> None:
    """Play it here, unless a worker has got to it first."""
    while sample.status == Sample.Status.RUNNING:
        play_sample(sample=sample)
        time.sleep(0.1)
        sample.refresh_from_db()
