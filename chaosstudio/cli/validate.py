"""`chaosstudio validate`: check a file, and say what it would do."""

from pathlib import Path

from chaosstudio.cli.experiments import explained, read_setup, warnings_about
from chaosstudio.cli.output.terminal import say, warn
from chaosstudio.core.tools import Catalog
from chaosstudio.runner.lineup import Drafting
from chaosstudio.runner.stage import Stage


def validate_file(path: Path, discover: bool) -> None:
    with explained(path):
        setup = read_setup(path)
        catalog = Stage(setup).discover() if discover else Catalog()
        setup.check_profiles(catalog)
    warn(warnings_about(setup, catalog, setup.file.jobs))
    for entrant in Drafting(setup, catalog).lineup().profiles:
        say(entrant.profile.name, "bold")
        for injection in entrant.profile.injections:
            say(f"  {injection.describe()}")
    unchecked = "" if discover else " With --discover, its tools are checked too."
    say(f"{path} is valid.{unchecked}", "green")
