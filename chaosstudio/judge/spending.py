"""The tokens of a run, and what they cost."""

from chaosstudio.domain.scenario import Price
from chaosstudio.domain.tools import name_matches
from chaosstudio.judge.record import RunRecord

PRICED_PER = 1_000_000


def token_inflation(record: RunRecord) -> float | None:
    usage, base = record.report.usage, record.base and record.base.report.usage
    return usage.total / base.total if usage and base and usage.total and base.total else None


def cost_of(record: RunRecord) -> float | None:
    """What the run's tokens cost, or None unless all of them have a price."""
    total, spent = 0.0, record.usage_by_model or {"*": record.report.usage}
    for model, usage in spent.items():
        if usage is None or (price := _price_of(model, record)) is None:
            return None
        cost = usage.input_tokens * price.input + usage.output_tokens * price.output
        total += cost / PRICED_PER
    return round(total, 8)


def _price_of(model: str, record: RunRecord) -> Price | None:
    prices = record.scenario.prices
    fitting = [key for key in prices if name_matches(key, model)]
    return prices.get(model) or prices.get(max(fitting, key=len, default=""))
