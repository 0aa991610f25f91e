"""An experiment file as one of its variants sees it."""

from collections.abc import Iterable

from chaosstudio.data.base_models import Invalid
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import did_you_mean
from chaosstudio.data.yaml_text import ConfigError, YamlText
from chaosstudio.domain.cases import Case
from chaosstudio.engine.file.schema import ExperimentFile, Variant


def choose_variant(text: YamlText, name: str | None) -> tuple[str, dict[str, Variant]]:
    """Make a variant the text's agent. Returns its name, and all variants. Raises ConfigError.

    With no name, that is the first. The others leave the text, so their variables need not be set.
    """
    if name is None and not (isinstance(text.data, dict) and "variants" in text.data):
        return "", {}
    variants = text.as_a(ExperimentFile).variants
    if name is not None and name not in variants:
        hint = did_you_mean(name, variants) if variants else "The file has no variants."
        raise ConfigError((None, f"--variant: there is no variant '{name}'. {hint}"))
    if not (name := name or next(iter(variants), "")):
        return "", {}
    data: Json = text.data
    data["agent"] = variants[name].applied_to(data.get("agent", {}))
    text.move_lines(f"variants.{name}", "agent")
    del data["variants"]
    return name, variants


def check_not_overridden(variant: Variant, cases: Iterable[Case]) -> None:
    """Raise Invalid if a case sets one of its variables, since all variants would then be alike."""
    for case in cases:
        if both := variant.env.keys() & case.vars.keys():
            problem = f"The case '{case.id}' sets this too, so the variant would not. Rename one."
            raise Invalid({f"agent.env.{min(both)}": problem})
