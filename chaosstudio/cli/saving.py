"""`explore --save`: the failures that a search found become profiles of the experiment file."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from chaosstudio.cli.draft import Draft
from chaosstudio.cli.output.terminal import say, warn
from chaosstudio.data.wording import counted
from chaosstudio.data.yaml_text import ConfigError, YamlText
from chaosstudio.engine.file.editing import entry_like, free_name, with_profile
from chaosstudio.engine.file.schema import ExperimentFile
from chaosstudio.engine.file.variables import escaped
from chaosstudio.engine.search.report import ExploredFailure, regression_test

NEW_FILE = Path("chaos.yaml")


def save_failures(failures: Sequence[ExploredFailure], source: Path | Draft) -> bool:
    """Add the profiles that the file lacks. With a draft, write a new file as `init` would.

    Returns False if they could not be saved. The file is then as it was.
    """
    path = NEW_FILE if isinstance(source, Draft) else source
    try:
        text = source.text() if isinstance(source, Draft) else path.read_bytes().decode()
        text, added = with_failures(text, failures)
        if isinstance(source, Draft):
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        elif added:
            _replace(path.resolve(), text)
    except UnicodeDecodeError:
        warn([f"Nothing was added to {path}, since it is not UTF-8."])
    except (ConfigError, OSError) as error:
        warn([f"Nothing was added to {path}: {getattr(error, 'strerror', error)}"])
    else:
        had = f" It had {counted(len(failures) - added, 'profile')} already." * (
            added < len(failures)
        )
        say(f"\nAdded {counted(added, 'profile')} to {path}, for `chaosstudio run`.{had}")
        return True
    return False


def with_failures(text: str, failures: Sequence[ExploredFailure]) -> tuple[str, int]:
    """Return a file's text with the failures that it lacks, and their number."""
    added = 0
    for failure in failures:
        file = YamlText(text).as_a(ExperimentFile)
        if not entry_like(failure.profile, file):
            name = free_name(failure.profile.name, {entry.name for entry in file.profiles})
            text = with_profile(text, escaped(regression_test(failure) | {"name": name}))
            added += 1
    return text, added


def _replace(path: Path, text: str) -> None:
    """Write a file anew in one step, so that a full disk cannot leave half of it."""
    new = path.with_name(f".{path.name}.new")
    try:
        new.write_bytes(text.encode())
        shutil.copymode(path, new)
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)
