"""The earlier experiment that `chaosstudio run` compares with, and its JSON file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from uuid import UUID

from chaosstudio.cli.errors import BAD_USAGE, CommandFailed
from chaosstudio.data.base_models import Invalid, pack, parse
from chaosstudio.data.jsondata import load_json, objects_at, text_at
from chaosstudio.data.wording import shortened
from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.engine.experiments.plan import Baseline, ExperimentPlan
from chaosstudio.engine.experiments.result import Experiment
from chaosstudio.engine.file.setup import read_text
from chaosstudio.engine.store import NotInStore, ResultStore

OTHER_VARIANTS = "other_variants"


def json_of(experiment: Experiment, others: Sequence[Experiment]) -> bytes:
    """Return what --json writes. The other variants are in it, so that each has its baseline."""
    data = json.loads(pack(experiment))
    data |= {OTHER_VARIANTS: [json.loads(pack(one)) for one in others]} if others else {}
    return (json.dumps(data, indent=2) + "\n").encode()


def baseline_named_in(path: Path) -> str:
    """The file's `baseline`, even if the file has mistakes elsewhere."""
    try:
        return text_at(read_text(path).data, "baseline")
    except ConfigError:
        return ""


def read_baseline(given: str, folder: Path, store: ResultStore, plan: ExperimentPlan) -> Baseline:
    """Read an experiment by its id or its file. If it had variants, take the plan's variant."""
    try:
        if re.fullmatch(r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}", given):
            found = [named := store.read_experiment(UUID(given))]
            found += [store.read_experiment(v.id) for v in named.variants if v.name == plan.variant]
        else:
            data = load_json((folder / given).read_bytes())
            others = (other for _, other in objects_at(data, OTHER_VARIANTS))
            found = [parse(Experiment, one) for one in (data, *others)]
        earlier = next((one for one in found if one.variant == plan.variant), found[0])
        if earlier.name != plan.scenario.name:
            cause = f"It is of the scenario '{earlier.name}', and this is '{plan.scenario.name}'."
        elif earlier.variants and earlier.variant != plan.variant:
            cause = f"It has variants, and none is named '{plan.variant}'."
        else:
            return earlier.as_baseline()
    except NotInStore as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.strerror}. Give an experiment's id, or the file that its --json wrote."
    except (ValueError, Invalid) as error:
        cause = f"It is not what --json writes. {shortened(str(error), 200)}"
    raise CommandFailed(f"The baseline {given} cannot be used: {cause}", BAD_USAGE)
