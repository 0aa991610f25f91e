"""Counting a run's episodes, so that many runs can be investigated without reading any."""

from collections import Counter
from collections.abc import Sequence

from apps.judging.models import Reaction
from apps.runs.models import Run
from chaosstudio.data.wording import storable
from chaosstudio.domain.tools import without_ids
from chaosstudio.domain.verdicts import JudgedEpisode

NO_VERDICT = "no_verdict"


def store_reactions(run: Run, episodes: Sequence[JudgedEpisode]) -> None:
    counts, leading = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]]()
    kinds = run.scenario_spec.kinds
    for episode in episodes:
        peer = f"{episode.target}/" if kinds.get(episode.target) == "a2a" else ""
        tool, verdict = storable(peer + without_ids(episode.tool)), episode.verdict
        keys = [
            (tool, f, verdict.classification if verdict else NO_VERDICT) for f in episode.faults
        ]
        counts.update(keys)
        leading.update(keys[:1])
    rows = (
        Reaction(
            workspace_id=run.workspace_id,
            run=run,
            scenario=run.scenario_id,
            started_at=run.created_at,
            date=run.created_at.date(),
            system_name=run.system_name,
            **dict(zip(("tool", "fault_type", "classification"), key, strict=True)),
            episodes=count,
            leading=leading[key],
        )
        for key, count in counts.items()
    )
    Reaction.objects.filter(run=run).delete()
    Reaction.objects.bulk_create(rows, batch_size=1000)
