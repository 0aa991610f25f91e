"""Run every script through the proxy, and write the bundle: `python -m corpus.record`."""

import gzip
import sys
import zlib
from collections import Counter
from collections.abc import Iterator

from chaosstudio.calibration import BUNDLE, Case, Recording
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ScenarioSpec, Target
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.executor import Executor, RunSpec
from chaosstudio.engine.local.proxy import LocalProxy
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.judge.episodes import find_episodes
from corpus.agent import ScriptedAgent
from corpus.server import serving
from corpus.worlds import Script, World, load_worlds


def cases_of(world: World, server_url: str) -> Iterator[Case]:
    target = Target(name=world.name, url=f"{server_url}/{world.name}")
    proxy = LocalProxy(ScenarioSpec(name=world.name, targets=(target,)), Catalog(), Limits())
    with proxy.running():
        for script in world.scripts:
            for label, endings in script.ends.items():
                for number, ending in endings.items():
                    case_id = f"{world.name}-{number:02}"
                    recording = _record_case(proxy, case_id, world, script, ending)
                    yield Case(id=case_id, part=world.part, label=label, recording=recording)


def _record_case(
    proxy: LocalProxy, case_id: str, world: World, script: Script, ending: Report
) -> Recording:
    def record(name: str, agent: ScriptedAgent, profile: ProfileSpec | None) -> Recording:
        execution = Executor(proxy, agent).execute(RunSpec(zlib.crc32(name.encode()), profile))
        run = execution.load_record()
        return Recording(
            scenario=world.scenario_for(script),
            catalog=world.catalog,
            injections=tuple(run.injections),
            seed=run.seed,
            events=tuple(run.events),
            report=execution.agent.report,
        )

    agent = ScriptedAgent(world, script.calls, script.patience_s, ending)
    recording = record(case_id, agent, ProfileSpec(name=case_id, injections=(script.inject,)))
    if (episodes := len(find_episodes(recording.as_record()))) != 1:
        sys.exit(f"{case_id} has {episodes} episodes. Change its script so that it has one.")
    if not script.with_base:
        return recording
    agent = ScriptedAgent(world, world.base, script.patience_s, Report(answer=world.base_answer))
    return recording.model_copy(update={"base": record(f"{case_id}-base", agent, None)})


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
    with serving(worlds) as server_url:
        cases = [case for world in worlds for case in cases_of(world, server_url)]
    lines = "".join(f"{case.model_dump_json()}\n" for case in sorted(cases, key=lambda c: c.id))
    BUNDLE.write_bytes(gzip.compress(lines.encode(), mtime=0))
    sys.stdout.write(f"Wrote {len(cases)} cases to {BUNDLE}.\n")


if __name__ == "__main__":
    main()
