"""The bundled cases: runs of scripted agents through the proxy, each labelled by a model."""

import gzip
from functools import cache
from pathlib import Path
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.domain.events import Event
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog
from chaosstudio.domain.verdicts import Classification
from chaosstudio.faults.profile import Injection
from chaosstudio.judge.agreement import CasePart
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols import data_reader

BUNDLE = Path(__file__).with_name("cases.jsonl.gz")


class Recording(Record):
    scenario: ScenarioSpec
    catalog: Catalog
    injections: tuple[Injection, ...] = ()
    seed: int = 0
    events: tuple[Event, ...]
    report: Report
    base: "Recording | None" = None

    def as_record(self) -> RunRecord:
        return RunRecord(
            scenario=self.scenario,
            catalog=self.catalog,
            events=self.events,
            report=self.report,
            read_data=data_reader(self.scenario),
            injections=self.injections,
            seed=self.seed,
            base=self.base.as_record() if self.base else None,
        )


class Case(Record):
    id: str
    part: CasePart
    label: Classification
    """The right class for the run's one episode."""
    labelled_by: Literal["model"] = "model"
    recording: Recording


@cache
def bundled_cases() -> tuple[Case, ...]:
    return tuple(map(Case.model_validate_json, gzip.decompress(BUNDLE.read_bytes()).splitlines()))
