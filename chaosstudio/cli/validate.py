"""`chaosstudio validate`: check a file, and say what it would do."""

import os
from pathlib import Path

from chaosstudio.cli.experiments import as_command_errors, warnings_about
from chaosstudio.cli.output.terminal import say, warn
from chaosstudio.cli.signals import killing_children_on_exit
from chaosstudio.config import config
from chaosstudio.data.wording import counted
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.experiments.presets import expand_presets
from chaosstudio.engine.experiments.reach import some
from chaosstudio.engine.file.schema import FileProfile
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.file.state_checks import check_state
from chaosstudio.engine.local.environment import discover_tools
from chaosstudio.faults.profile import may_appear_later


def validate_file(path: Path, discover: bool) -> None:
    with killing_children_on_exit(), as_command_errors(path):
        setup = Setup(path, dict(os.environ), config().limits)
        for variant in list(setup.variants)[1:]:
            other = Setup(path, dict(os.environ), config().limits, variant=variant)
            other.check_agent_can_reach_targets()
            check_state(other)
        setup.check_agent_can_reach_targets()
        check_state(setup)
        if discover:
            setup.check_programs()
        catalog = discover_tools(setup) if discover else Catalog()
        setup.check_profiles(catalog, before_base_run=True)
    warn(warnings_about(setup, catalog, setup.file.jobs))
    file = setup.file
    injections = (i for p in file.profiles if isinstance(p, FileProfile) for i in p.injections)
    late = {one.tool for one in injections if may_appear_later(one, setup.scenario, catalog)}
    warn(
        [
            f"No discovered tool matches '{name}'. The base run must show it."
            for name in sorted(late)
        ]
    )
    for planned in expand_presets(file.entries, setup.scenario, catalog, file.settings).profiles:
        say(planned.profile.name, "bold")
        for injection in planned.profile.injections:
            say(f"  {injection.describe()}")
    if setup.variants:
        say(f"{counted(len(setup.variants), 'variant')}: {some(setup.variants)}", "bold")
    if setup.cases:
        say(f"{counted(len(setup.cases), 'case')}: {some(setup.cases)}", "bold")
    if setup.file.verifiers:
        say("Verifiers", "bold")
    for rule in setup.file.verifiers:
        say(f"  {rule.sentence()}")
    unchecked = "" if discover else " With --discover, its tools and programs are checked too."
    say(f"{path} is valid.{unchecked}", "green")
