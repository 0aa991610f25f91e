"""The words for a patch that was kept: its commit message, and its pull request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from chaosstudio.cli.fix.brief import fenced
from chaosstudio.cli.fix.proof import Tally
from chaosstudio.cli.fix.regression import RegressionTest
from chaosstudio.cli.output.run import ExportedRun
from chaosstudio.data.wording import counted, listed, printable, shortened
from chaosstudio.engine.experiments.result import Experiment, ProfileResult


@dataclass(frozen=True)
class Measured:
    """One version of the agent, under the failing profile and under the whole file."""

    tally: Tally
    profile: Experiment
    file: Experiment


def title_of(test: RegressionTest) -> str:
    return f"Make the agent survive: {shortened(' '.join(printable(test.name).split()), 46)}"


def summary_of(before: Tally, after: Tally) -> str:
    return (
        f"It failed {before.failed} of {counted(before.trials, 'trial')} before the patch, and "
        f"{after.failed} of {after.trials} after it."
    )


def pull_request(
    tests: Sequence[RegressionTest],
    before: Measured,
    after: Measured,
    evidence: ExportedRun,
    changed: Sequence[str],
    command: str,
) -> str:
    test, luck = tests[0], before.tally.luck(after.tally.trials)
    earlier = {profile.name: profile for profile in before.file.profiles}
    rows = [
        f"| {_plain(one.name)} | {_cell(earlier.get(one.name))} | {_cell(one)} |"
        for one in after.file.profiles
    ]
    causes = evidence.root_cause.causes if evidence.root_cause else ()
    story = [f"{cause.title}. {cause.reason}" for cause in causes[:1]]
    story += [f"{link.stage}: {link.text}" for cause in causes[:1] for link in cause.chain]
    story = story or [finding.message for finding in evidence.run.findings]
    added = listed([f"**{_plain(one.name)}**" for one in tests if one.addition])
    place = f"This adds {added} to" if added else "It is already in"
    parts = [
        f"# {_plain(title_of(test))}",
        f"The agent failed the profile **{_plain(test.name)}**. "
        f"{summary_of(before.tally, after.tally)} The chance that the old agent would pass as "
        f"many in a row is {luck:.1%}.",
        "## What went wrong",
        fenced(printable("\n".join([*(one.sentence for one in evidence.run.injections), *story]))),
        f"[The failing run]({evidence.run.url})",
        "## Before and after",
        "\n".join(["| Profile | Before | After |", "|---|---|---|", *rows]),
        f"The experiments: [before]({before.file.url}), [after]({after.file.url}), and the "
        f"profile's trials [before]({before.profile.url}) and [after]({after.profile.url}).",
        "## The regression test",
        f"{place} the experiment file. The gate is unchanged.",
        fenced(command, "sh"),
        "## Changed",
        fenced(printable("\n".join(changed))),
        "A coding assistant wrote this patch. The gate tested what it does, so review how.",
    ]
    return "\n\n".join(parts) + "\n"


def _cell(profile: ProfileResult | None) -> str:
    if profile is None:
        return "Not run"
    scores = {"score": profile.figures.score, "task": profile.figures.task_score}
    return ", ".join([profile.label, *(f"{k} {v:g}" for k, v in scores.items() if v is not None)])


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&@#~$]", r"\\\g<0>", " ".join(printable(text).split()))
