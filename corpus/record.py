"""Play every script through the proxy, and write the bundle: `python -m corpus.record`."""

import gzip
import sys
from collections import Counter
from collections.abc import Iterator

from chaosstudio.calibration.cases import BUNDLE, Case, Recording
from chaosstudio.domain.report import Report
from chaosstudio.judge.episodes import find_episodes
from corpus.stage import Stage, stage_for
from corpus.worlds import Script, World, load_worlds


def cases_of(stage: Stage, world: World) -> Iterator[Case]:
    for script in world.scripts:
        for label, endings in script.ends.items():
            for number, ending in endings.items():
                case_id = f"{world.name}-{number:02}"
                recording = _record(stage, case_id, world, script, ending)
                yield Case(id=case_id, part=world.part, label=label, recording=recording)


def _record(stage: Stage, case_id: str, world: World, script: Script, ending: Report) -> Recording:
    recording = stage.record(case_id, world, script, ending)
    if (episodes := len(find_episodes(recording.as_record()))) != 1:
        sys.exit(f"{case_id} has {episodes} episodes. Change its script so that it has one.")
    if not script.with_base:
        return recording
    report = Report(answer=world.base_answer)
    base = stage.record(f"{case_id}-base", world, script, report, faulty=False)
    return recording.model_copy(update={"base": base})


def main() -> None:
    worlds = load_worlds()
    if len({world.name for world in worlds}) < len(worlds):
        sys.exit("A tuning world and a held-out world share a name. Rename one of the files.")
    numbers = Counter(
        (world.name, number)
        for world in worlds
        for script in world.scripts
        for endings in script.ends.values()
        for number in endings
    )
    if repeated := [key for key, count in numbers.items() if count > 1]:
        sys.exit(f"Give each case of a world its own number. These are shared: {repeated}")
    with stage_for(worlds) as stage:
        cases = [case for world in worlds for case in cases_of(stage, world)]
    lines = "".join(f"{case.model_dump_json()}\n" for case in sorted(cases, key=lambda c: c.id))
    BUNDLE.write_bytes(gzip.compress(lines.encode(), mtime=0))
    sys.stdout.write(f"Wrote {len(cases)} cases to {BUNDLE}.\n")


if __name__ == "__main__":
    main()
