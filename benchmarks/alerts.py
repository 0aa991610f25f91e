"""How often a monitor's alerts and recoveries are false, and how soon the true ones come.

Optional arguments are the first seed and the number of histories. The thresholds were fitted to
other seeds than the default ones.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from statistics import fmean, stdev

from chaosstudio.judge.scoring import FaultScore
from chaosstudio.monitoring.figures import Figures, Result, Samples
from chaosstudio.monitoring.regression import RegressionDetector

HISTORIES, EXPERIMENTS, DROP, FIRST_SEED = 200, 30, 30, 200_000
MOST_FALSE = 0.05


@cache
def result_of(profile: str, score: float, fault: str = "http_error", weight: int = 2) -> Result:
    breakdown = {fault: FaultScore(score=score, weight=weight, episodes=1)}
    return Result(faults_digest=profile, score=score, breakdown=breakdown, solved=score == 100)


@dataclass(frozen=True)
class Agent:
    name: str
    slips: Sequence[float]
    """For each profile, the chance that a run goes wrong, and scores 0, 20 or 60."""
    trials: int
    mood: float = 0
    """By how much that chance varies from one experiment to the next."""

    def experiment(self, dice: Random, drop: float = 0) -> Samples:
        """With a `drop`, so many more runs score 0 that the mean is that much lower."""
        today = dice.uniform(-self.mood, self.mood)
        broken = drop / fmean(100 - slip * 220 / 3 for slip in self.slips)

        def run(slip: float) -> float:
            if dice.random() < broken:
                return 0
            return dice.choice((0, 20, 60)) if dice.random() < slip + today else 100

        trials = [(n, slip) for n, slip in enumerate(self.slips) for _ in range(self.trials)]
        return Samples([result_of(str(n), run(slip)) for n, slip in trials])


FLAKY = (0.02, 0.05, 0.1, 0.1, 0.25)
TYPICAL = Agent("5 profiles, 5 trials, 10% of runs slip", FLAKY, 5)
NOISY = Agent("5 profiles, 1 trial", FLAKY, 1)
AGENTS = [
    TYPICAL,
    Agent("the same, with good and bad days", FLAKY, 5, mood=0.1),
    Agent("5 profiles, 5 trials, 30% slip", (0.1, 0.2, 0.3, 0.4, 0.5), 5),
    Agent("5 profiles, 3 trials", FLAKY, 3),
    NOISY,
    Agent("1 profile, 1 trial", (0.1,), 1),
]
SEEDS = range(FIRST_SEED, FIRST_SEED + HISTORIES)


def false_alerts(agent: Agent, seeds: range = SEEDS) -> float:
    """The share of histories of an unchanged agent with any alert."""

    def has_one(dice: Random) -> bool:
        watch = RegressionDetector()
        return any(watch.take(agent.experiment(dice)) for _ in range(EXPERIMENTS))

    return fmean(has_one(Random(seed)) for seed in seeds)


def _caught(agent: Agent, within: int, seeds: range) -> Iterator[tuple[RegressionDetector, Random]]:
    """Yield each history in which a drop, after 5 to 24 experiments, is caught in time."""
    for seed in seeds:
        dice = Random(f"drop {seed}")
        watch = RegressionDetector(healthy=[agent.experiment(dice) for _ in range(5 + seed % 20)])
        if any(watch.take(agent.experiment(dice, DROP)) for _ in range(within)):
            yield watch, dice


def caught(agent: Agent, within: int = 3, seeds: range = SEEDS) -> float:
    return sum(1 for _ in _caught(agent, within, seeds)) / len(seeds)


def recoveries(agent: Agent, drop: float, within: int, seeds: range = SEEDS) -> float:
    """The share of caught drops that are declared over, in so many experiments with this drop."""
    return fmean(
        any(watch.take(agent.experiment(dice, drop)) for _ in range(within))
        for watch, dice in _caught(agent, 12, seeds)
    )


def noise(agent: Agent) -> float:
    dice = Random(0)
    return stdev(Figures.of([agent.experiment(dice)]).score or 0 for _ in range(1000))


def main(first_seed: int = FIRST_SEED, histories: int = HISTORIES) -> bool:
    seeds, false = range(first_seed, first_seed + histories), []
    columns = "Noise  False alerts  Caught in 3  in 12  False recoveries  Recovered in 3  in 12"
    print(f"{'Agent':42} {columns}")
    for agent in AGENTS:
        false += [false_alerts(agent, seeds), recoveries(agent, DROP, EXPERIMENTS, seeds)]
        found = f"{caught(agent, 3, seeds):11.1%} {caught(agent, 12, seeds):6.1%}"
        ended = f"{recoveries(agent, 0, 3, seeds):14.1%} {recoveries(agent, 0, 12, seeds):6.1%}"
        shown = f"{noise(agent):5.1f}  {false[-2]:12.1%}  {found}  {false[-1]:16.1%}  {ended}"
        print(f"{agent.name:42} {shown}", flush=True)
    return max(false) <= MOST_FALSE


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
