"""The failing profiles as regression tests: those that the file has, and those to add to it."""

from dataclasses import dataclass

from chaosstudio.cli.fix.failure import Failure
from chaosstudio.data.jsondata import Json
from chaosstudio.engine.experiments.plan import Gate, PlannedProfile, PresetName
from chaosstudio.engine.file.editing import entry_like, free_name
from chaosstudio.engine.file.schema import FileProfile
from chaosstudio.engine.file.variables import escaped
from chaosstudio.faults.profile import ProfileSpec, profile_data


@dataclass(frozen=True)
class RegressionTest:
    name: str
    gates: tuple[Gate, ...]
    """All that its runs must meet."""
    addition: Json = None
    """The entry for `profiles`, if the file lacks it."""


def regression_tests_for(failure: Failure) -> list[RegressionTest]:
    file, preset = failure.setup.file, failure.stored.preset
    taken, tests = {entry.name for entry in file.profiles if isinstance(entry, FileProfile)}, []

    def gates_of(profile: ProfileSpec, made_by: PresetName | None = None) -> tuple[Gate, ...]:
        return file.gate, *file.settings.gates_of(PlannedProfile(profile=profile, preset=made_by))

    for found in failure.stored.profiles:
        if entry := entry_like(found, file):
            tests.append(RegressionTest(entry.name, gates_of(entry.spec)))
        elif preset in file.entries and found.name not in taken:
            tests.append(RegressionTest(found.name, gates_of(found.spec, preset)))
        else:
            taken.add(name := free_name(found.name, taken))
            profile = found.spec.model_copy(update={"name": name})
            own = found.model_dump(mode="json", include={"trials", "gate"}, exclude_defaults=True)
            gates = (*gates_of(profile), *filter(None, [found.gate]))
            tests.append(RegressionTest(name, gates, escaped(profile_data(profile)) | own))
    return tests
