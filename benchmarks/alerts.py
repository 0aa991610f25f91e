"""How often a monitor cries wolf, and how soon it catches a drop, for agents of differing noise."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean, stdev

from chaosstudio.monitoring.regression import RegressionDetector, Samples

HISTORIES, EXPERIMENTS, DROP = 200, 30, 30
MOST_FALSE_ALERTS = 0.05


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

        scores = {n: [run(slip) for _ in range(self.trials)] for n, slip in enumerate(self.slips)}
        solved = {n: [100 * (score == 100) for score in row] for n, row in scores.items()}
        return {"score": dict(scores.items()), "task_success": dict(solved.items())}


FLAKY = (0.02, 0.05, 0.1, 0.1, 0.25)
TYPICAL = Agent("5 profiles, 5 trials, 10% of runs slip", FLAKY, 5)
AGENTS = [
    TYPICAL,
    Agent("the same, with good and bad days", FLAKY, 5, mood=0.1),
    Agent("5 profiles, 3 trials", FLAKY, 3),
    Agent("5 profiles, 5 trials, 30% slip", (0.1, 0.2, 0.3, 0.4, 0.5), 5),
    Agent("5 profiles, 1 trial", FLAKY, 1),
    Agent("1 profile, 1 trial", (0.1,), 1),
]


def false_alerts(agent: Agent) -> float:
    """The share of histories of an unchanged agent with any alert."""

    def has_one(dice: Random) -> bool:
        watch = RegressionDetector()
        return any(watch.take(agent.experiment(dice)) for _ in range(EXPERIMENTS))

    return fmean(has_one(Random(seed)) for seed in range(HISTORIES))


def caught(agent: Agent, within: int = 3) -> float:
    """The share of histories in which a drop, after 5 to 24 experiments, is caught in time."""

    def is_caught(seed: int) -> bool:
        dice = Random(-seed)
        watch = RegressionDetector(healthy=[agent.experiment(dice) for _ in range(5 + seed % 20)])
        return any(watch.take(agent.experiment(dice, DROP)) for _ in range(within))

    return fmean(map(is_caught, range(1, HISTORIES + 1)))


def noise(agent: Agent) -> float:
    dice = Random(0)
    scores = (agent.experiment(dice)["score"].values() for _ in range(1000))
    return stdev(fmean(score for row in rows for score in row) for rows in scores)


def main() -> bool:
    print(f"{'Agent':42} Noise  False alerts  Caught in 3  in 12")
    rates = []
    for agent in AGENTS:
        rates.append(false_alerts(agent))
        found = f"{caught(agent):11.1%}  {caught(agent, 12):5.1%}"
        print(f"{agent.name:42} {noise(agent):5.1f}  {rates[-1]:12.1%}  {found}")
    return max(rates) <= MOST_FALSE_ALERTS


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
