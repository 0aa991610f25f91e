"""Adding a profile to an experiment file, whose comments and layout are kept."""

import json
import textwrap
from collections.abc import Collection
from contextlib import suppress
from itertools import chain, count
from typing import Any

import yaml

from chaosstudio.data.base_models import MAX_NAME_LENGTH
from chaosstudio.data.jsondata import Json
from chaosstudio.data.yaml_text import ConfigError, YamlText, to_yaml
from chaosstudio.engine.file.schema import ExperimentFile, FileProfile
from chaosstudio.faults.profile import ProfileSpec


def entry_like(profile: ProfileSpec, file: ExperimentFile) -> FileProfile | None:
    """Return the file's profile with the same faults, by choice one of the same name."""
    faults = profile.injections, profile.hide_output_schemas
    own = (entry for entry in file.profiles if isinstance(entry, FileProfile))
    alike = {one.name: one for one in own if (one.injections, one.hide_output_schemas) == faults}
    return alike.get(profile.name) or next(iter(alike.values()), None)


def free_name(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name[: MAX_NAME_LENGTH - 6]} ({n})" for n in count(2))
    return next(one for one in chain([name], numbered) if one not in taken)


def with_profile(text: str, profile: Json) -> str:
    """Return an experiment file's text with one more profile, and all else as it was.

    Raises ConfigError if the way in which `profiles` is written does not allow that.
    """
    before: Json = YamlText(text).data
    changed = _inserted(text, profile)
    entries = [*(before.get("profiles") or ()), profile]
    expected = YamlText(to_yaml(before | {"profiles": entries})).as_a(ExperimentFile)
    with suppress(ConfigError):
        if YamlText(changed).as_a(ExperimentFile) == expected:
            return changed
    raise ConfigError((None, "A profile cannot be added to `profiles` as that is written."))


def _inserted(text: str, profile: Json) -> str:
    root: Any = yaml.compose(text, yaml.SafeLoader)
    key, node = next((pair for pair in root.value if pair[0].value == "profiles"), (None, None))
    ending = "\r\n" if "\r\n" in text else "\n"
    if key is None:
        at, new = len(text), to_yaml({"profiles": [profile]})
    elif not isinstance(node, yaml.SequenceNode):  # Its entries are commented out.
        at = len("".join(text.splitlines(keepends=True)[: key.end_mark.line + 1]))
        new = textwrap.indent(to_yaml([profile]), "  ")
    elif node.flow_style:
        # An alias has the place of its anchor, so the end of the list is the one to go by.
        head = text[: node.end_mark.index - 1].rstrip()
        comma = "" if head.endswith(("[", ",")) else ", "
        return f"{head}{comma}{json.dumps(profile)}{text[len(head) :]}"
    else:
        lines = text[: node.end_mark.index].splitlines(keepends=True)
        while lines[-1].strip()[:1] in ("", "#"):  # Those belong to what follows.
            lines.pop()
        dash = next(one for one in lines[node.start_mark.line :] if one.lstrip().startswith("-"))
        at, new = len("".join(lines)), textwrap.indent(to_yaml([profile]), dash[: dash.index("-")])
    gap = "" if text[:at].endswith("\n") else ending
    return text[:at] + gap + new.replace("\n", ending) + text[at:]
