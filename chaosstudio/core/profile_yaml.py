"""A profile as YAML, with nothing in it that goes without saying."""

import yaml

from chaosstudio.core.jsondata import Json
from chaosstudio.core.profile import Injection, ProfileSpec
from chaosstudio.core.triggers import Always


def profile_yaml(spec: ProfileSpec) -> str:
    return yaml.safe_dump(profile_data(spec), sort_keys=False, allow_unicode=True)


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
