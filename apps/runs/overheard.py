"""Taking a run's trace and tokens from its calls to a model, where its report has none."""

from apps.runs.models import Run
from apps.runs.records import full_report, load_record
from chaosstudio.core.scenario import MODEL_KINDS
from chaosstudio.core.traces.steps import StepKind
from chaosstudio.core.usage import Usage
from chaosstudio.proxy.protocols.models.overheard import trace_of, usage_by_model


def adopt_the_wire(run: Run) -> None:
    """For a run whose record is whole."""
    if not set(run.scenario_spec.kinds.values()) & set(MODEL_KINDS):
        return
    report, calls = full_report(run), load_record(run).calls
    given = report.trace.steps if report.trace else ()
    heard = trace_of(calls, has_an_answer=bool(report.answer))
    is_adopted = report.trace is not None and report.trace.format == "wire"
    # All that the runner gives by itself is how the agent's process ended.
    if heard and not is_adopted and all(step.kind is StepKind.ERROR for step in given):
        run.trace = heard.model_copy(update={"steps": (*heard.steps, *given)})
    counts = list(usage_by_model(calls).values())
    counted = Usage.sum_of(list(filter(None, counts))) if all(counts) else None
    run.report = report.model_copy(update={"trace": None, "usage": counted or report.usage})
    run.save(update_fields=["trace", "report"])
