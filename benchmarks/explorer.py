"""The explorer against random search, on agents with planted bugs and on sound ones."""

import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import NamedTuple

from benchmarks.planted.agents import AGENTS
from benchmarks.planted.searching import Subject, subject_named
from chaosstudio.engine.search.report import findings_of

FIRST_SEED = 100
"""The search is tuned on lower seeds, so that these can measure it."""
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", "10")))
BUDGET, PROCESSES = 200, 4
LEAST_FOUND, MOST_OF_CHANCE = 0.9, 1 / 3


class Result(NamedTuple):
    """For each seed, the first run that failed, or infinity."""

    explored: list[float]
    by_chance: list[float]


def runs_to_find(subject: Subject, seed: int) -> float:
    """A failure counts once it has been confirmed within the budget."""
    for search in subject.explored(seed, BUDGET):
        if any(shrinker.proof for shrinker in search.shrinkers):
            assert findings_of(search).failures
            return next(n for n, seen in enumerate(search.observations, start=1) if seen.harm)
    return math.inf


def measure(name: str) -> Result:
    with subject_named(name) as subject:
        is_sound = not AGENTS[name].faults_needed
        by_chance = [] if is_sound else [subject.runs_by_chance(seed, BUDGET) for seed in SEEDS]
        return Result(
            [runs_to_find(subject, seed) for seed in SEEDS], [n or math.inf for n in by_chance]
        )


def _summary(runs: list[float]) -> str:
    return f"{sum(n < math.inf for n in runs):3} of {len(runs)}, median run {median(runs):5}"


def main() -> None:
    explored, by_chance, false_alarms = list[float](), list[float](), 0
    with ProcessPoolExecutor(PROCESSES) as pool:
        for name, result in zip(AGENTS, pool.map(measure, AGENTS), strict=True):
            if faults := AGENTS[name].faults_needed:
                explored, by_chance = explored + result.explored, by_chance + result.by_chance
                found = f"explorer {_summary(result.explored)}; chance {_summary(result.by_chance)}"
                print(f"{name:22} {faults} at once: {found}", flush=True)
            else:
                false_alarms += (alarms := sum(n < math.inf for n in result.explored))
                print(
                    f"{name:22} sound: {alarms} false alarms in {len(SEEDS)} searches", flush=True
                )
    print(f"All: explorer {_summary(explored)}; chance {_summary(by_chance)}")
    finds_enough = sum(n < math.inf for n in explored) >= LEAST_FOUND * len(explored)
    is_quick = median(explored) <= MOST_OF_CHANCE * min(median(by_chance), BUDGET)
    sys.exit(0 if finds_enough and is_quick and not false_alarms else "The explorer missed a mark.")


if __name__ == "__main__":
    main()
