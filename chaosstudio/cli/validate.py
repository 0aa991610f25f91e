"""`chaosstudio validate`: check a file, and say what it would do."""

import os
from pathlib import Path

from chaosstudio.cli.experiments import explained, warnings_about
from chaosstudio.cli.output.terminal import say, warn
from chaosstudio.cli.signals import leaving_nothing_behind
from chaosstudio.config import config
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.experiments.presets import Drafting
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.local.environment import LocalEnvironment


def validate_file(path: Path, discover: bool) -> None:
    with leaving_nothing_behind(), explained(path):
        setup = Setup(path, dict(os.environ), config().limits)
        if discover:
            setup.check_programs()
        catalog = LocalEnvironment(setup).discover() if discover else Catalog()
        setup.check_profiles(catalog)
    warn(warnings_about(setup, catalog, setup.file.jobs))
    for entrant in Drafting(setup, catalog).lineup().profiles:
        say(entrant.profile.name, "bold")
        for injection in entrant.profile.injections:
            say(f"  {injection.describe()}")
    if setup.file.verifiers:
        say("Verifiers", "bold")
    for rule in setup.file.verifiers:
        say(f"  {rule.sentence()}")
    unchecked = "" if discover else " With --discover, its tools and programs are checked too."
    say(f"{path} is valid.{unchecked}", "green")
