"""A benchmark as a file to import elsewhere, and as an experiment file to run."""

from django.http import HttpResponse
from django.utils.text import slugify

from apps.registry.models import Benchmark
from chaosstudio.data.jsondata import dump_json
from chaosstudio.data.wording import shortened
from chaosstudio.data.yaml_text import to_yaml
from chaosstudio.engine.file.variables import escaped
from chaosstudio.faults.profile import profile_data


def export_of(benchmark: Benchmark) -> HttpResponse:
    text = dump_json(benchmark.file.model_dump(mode="json"), indent=2)
    name = f"{slugify(benchmark.name) or 'benchmark'}-v{benchmark.version}.json"
    return _download(f"{text}\n", name, "application/json")


def experiment_file_of(benchmark: Benchmark) -> HttpResponse:
    """The benchmark as a chaos.yaml, in which each real target's URL comes from a variable."""
    file, scenario = benchmark.file, benchmark.file.scenario
    targets = [
        escaped(role.placed({}))
        if role.is_mock
        else escaped(role.placed({"url": ""})) | {"url": f"${{{role.name.upper()}_URL}}"}
        for role in scenario.targets
    ]
    # The runner's runs join the stored scenario of the same name.
    name = f"{shortened(file.name, 170)} (benchmark v{file.version})"
    data = escaped(
        {
            "version": 1,
            "scenario": scenario.model_dump(mode="json", exclude_defaults=True) | {"name": name},
            "profiles": [profile_data(profile) for profile in file.profiles],
            "verifiers": [rule.in_brief() for rule in file.verifiers],
            "trials": file.trials,
            "gate": file.gate.model_dump(mode="json", exclude_defaults=True),
        }
    )
    data["scenario"] |= {"targets": targets}
    return _download(to_yaml(data), "chaos.yaml", "application/yaml")


def _download(text: str, name: str, content_type: str) -> HttpResponse:
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return HttpResponse(text.encode(errors="backslashreplace"), content_type, headers=disposition)
