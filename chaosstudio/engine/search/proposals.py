"""Asking a model what to try next. What it proposes is checked like any profile."""

from pydantic import BaseModel

from chaosstudio.data.base_models import Invalid, Spec, parse
from chaosstudio.data.jsondata import Json, json_or_absent
from chaosstudio.domain.limits import Limits
from chaosstudio.engine.search.probes import Observation, Probe, sentences_of
from chaosstudio.engine.search.search import Proposals, Search
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.faults.triggers import TRIGGERS
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge import asking
from chaosstudio.judge.asking import question_about
from chaosstudio.judge.base import Judge, Undecided
from chaosstudio.protocols.models import Question, UnusableReply

MAX_PROPOSALS, MAX_INJECTIONS, MAX_SHOWN = 5, 4, 30


def _fields_of(kinds: dict[str, type[Spec]], tag: str) -> str:
    return "; ".join(
        f"{name} ({', '.join(field for field in kind.model_fields if field != tag)})"
        for name, kind in kinds.items()
    )


INSTRUCTIONS = f"""\
You design chaos experiments on an AI agent. The material has its task, the tools that it calls, \
which fields feed later calls, and what has been tried. Propose up to {MAX_PROPOSALS} experiments \
that have not been tried, and that could make it pass on bad data, write twice, loop, crash or \
hide a failure. An experiment is a list of up to {MAX_INJECTIONS} injections, such as \
[{{"tool": "get_order", "fault": {{"type": "payload_corruption", "mode": "null_values", \
"path": "$.total"}}, "trigger": {{"mode": "first_call_only"}}}}]. Fault types, with their \
optional fields: {_fields_of({**FAULTS}, "type")}. \
Trigger modes: {_fields_of({**TRIGGERS}, "mode")}.

{asking.UNTRUSTED}

Reply with one JSON object: "experiments", a list of strings, each the JSON of one experiment."""


class _Reply(BaseModel):
    experiments: list[Json]


def ask_for_proposals(model: Judge, search: Search) -> Proposals:
    """Ask a model for probes. If it fails, the search goes on without them."""
    try:
        return Proposals(probes=model.consult(_ProposalQuestion(search)))
    except Undecided as cause:
        return Proposals(problem=str(cause))


class _ProposalQuestion:
    def __init__(self, search: Search) -> None:
        self._search, self._plan = search, search.plan

    def question(self) -> Question:
        runs = [seen for seen in self._search.observations if not seen.probe.repeat]
        sites = {site.name: site for seen in runs for site in seen.sites}
        telling = sorted(runs[1:], key=lambda seen: (not seen.harm, not seen.sites))
        material = {
            "task": asking.clip(self._plan.searched.task, asking.LONG_TEXT),
            "tools": [
                {
                    "tool": site.pattern,
                    "target": site.target,
                    "may_write": site.may_write,
                    "fields": {field.path: list(field.feeds) for field in site.fields},
                }
                for site in list(sites.values())[:MAX_SHOWN]
            ],
            "clean_run": [call.site for call in self._search.base.calls[:MAX_SHOWN]],
            "tried": [_shown(seen) for seen in telling[:MAX_SHOWN]],
        }
        return question_about(material, INSTRUCTIONS, experiments=asking.TEXTS)

    def check(self, answer: str) -> tuple[Probe, ...]:
        probes, problems = [], []
        for given in asking.read_reply(_Reply, answer).experiments[:MAX_PROPOSALS]:
            experiment = json_or_absent(given) if isinstance(given, str) else given
            try:
                probes.append(self._probe(experiment))
            except Invalid as invalid:
                problems.append(str(invalid))
        if problems and not probes:
            raise UnusableReply(f"No experiment is valid. {problems[0]}")
        return tuple(probes)

    def _probe(self, given: Json) -> Probe:
        plan, injections = self._plan, [given] if isinstance(given, dict) else given
        profile = parse(ProfileSpec, {"name": "Proposal", "injections": injections})
        limits = Limits(max_injections=MAX_INJECTIONS, max_delay_ms=plan.max_delay_ms)
        profile.check_against(plan.scenario, plan.catalog, limits)
        return Probe.of(profile.injections)


def _shown(seen: Observation) -> Json:
    return {
        "faults": sentences_of(seen.probe.injections),
        "calls": list(dict.fromkeys(call.site for call in seen.calls))[:MAX_SHOWN],
        "verdicts": seen.classes,
    }
