"""Writing a profile as YAML, without the fields that have their defaults."""

from chaosstudio.data.jsondata import Json
from chaosstudio.data.yaml_text import to_yaml
from chaosstudio.faults.profile import Injection, ProfileSpec
from chaosstudio.faults.triggers import Always


def profile_yaml(spec: ProfileSpec) -> str:
    return to_yaml(profile_data(spec))


def profile_data(spec: ProfileSpec) -> Json:
    data = spec.model_dump(mode="json", exclude_defaults=True)
    data["injections"] = [_injection(injection) for injection in spec.injections]
    return data


def _injection(injection: Injection) -> Json:
    data = injection.model_dump(mode="json", exclude_defaults=True)
    data["fault"] = {"type": injection.fault.type, **data["fault"]}
    if injection.trigger != Always():
        data["trigger"] = {"mode": injection.trigger.mode, **data["trigger"]}
    return data
