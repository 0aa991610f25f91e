"""The commands and their options. Each imports its own work, so that `--help` stays quick."""

import gc
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

import typer
from typer.core import TyperCommand

from chaosstudio.cli.plain_errors import PlainErrors
from chaosstudio.cli.serve import Process, run_process

app = typer.Typer(
    cls=PlainErrors,
    help="Break an AI agent's tools on purpose, and score how it coped.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Importing rich would double the time that --help takes.
)
keys = typer.Typer(help="API keys.", no_args_is_help=True)
app.add_typer(keys, name="key")
judge = typer.Typer(help="The judge.", no_args_is_help=True)
app.add_typer(judge, name="judge")
workspaces = typer.Typer(help="Workspaces, for an operator.", no_args_is_help=True)
app.add_typer(workspaces, name="workspace")

Host = Annotated[str, typer.Option(help="The address to listen on.")]
File = Annotated[Path, typer.Argument(help="The experiment file.")]
JudgeOption = Annotated[
    str | None,
    typer.Option(
        metavar="TARGET[:MODEL]",
        help="Have this model target settle what the built-in judge leaves open.",
    ),
]
FileOrNone = Annotated[
    Path | None,
    typer.Argument(help="The experiment file. By default chaos.yaml, or with none, a watched run."),
]
LiveWrites = Annotated[
    bool, typer.Option("--live-writes", help="Let every run call real tools that write.")
]
MaxModelCalls = Annotated[
    int | None,
    typer.Option(min=1, help="Send no more calls than this to models, a judge included."),
]
MaxCost = Annotated[
    float | None,
    typer.Option(
        min=0, max=1e12, metavar="AMOUNT", help="Spend no more on models, at scenario.prices."
    ),
]
RunId = Annotated[str, typer.Argument(help="A run's id, its start, or its link.")]
DEFAULT_FILE = Path("chaos.yaml")


class _TakesACommand(TyperCommand):
    """Keeps what follows `--` apart, which would otherwise be read as the optional argument."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- AGENT'S COMMAND...]"]


def _file_to_use(given: Path | None, context: typer.Context) -> Path | None:
    """Return the experiment file, or None if there is only an agent to watch."""
    has_none = context.meta["command"] and not (DEFAULT_FILE.exists() or DEFAULT_FILE.is_symlink())
    return given or (None if has_none else DEFAULT_FILE)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(version("chaosstudio"))
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    if context.invoked_subcommand != "serve":
        # Most of what a command makes is its imports, in which the collector finds nothing.
        gc.set_threshold(50_000)


@app.command()
def up(
    port: Annotated[int, typer.Option(min=1, max=65535, help="For pages and the API.")] = 8000,
    proxy_port: Annotated[int, typer.Option(min=1, max=65535, help="For agents.")] = 8001,
    host: Host = "127.0.0.1",
) -> None:
    """Run the whole studio on this machine, until Ctrl-C."""
    from chaosstudio.cli.up import run_studio

    run_studio(host, port, proxy_port)


@app.command()
def demo() -> None:
    """Score three sample agents against a sample shop."""
    from chaosstudio.cli.demo import run_demo

    run_demo()


@app.command(cls=_TakesACommand)
def init(
    context: typer.Context,
    source: Annotated[
        str | None, typer.Argument(help="An MCP server's URL, or a file such as .mcp.json.")
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file to write.")
    ] = DEFAULT_FILE,
    name: Annotated[str, typer.Option(help="The scenario's name.")] = "",
    task: Annotated[str, typer.Option(help="What the agent is asked to do.")] = "",
    header: Annotated[
        list[str] | None, typer.Option(help="'Name: value', for the one server with a URL.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
    live_writes: LiveWrites = False,
    from_trace: Annotated[
        Path | None, typer.Option(help="The trace of an incident, to reproduce its failure.")
    ] = None,
) -> None:
    """Write a first experiment file.

    Given only the agent's command, it watches a run, and writes the file from what it saw.
    """
    from chaosstudio.cli.init import Options, write_file

    command = context.meta["command"]
    headers = header or ()
    write_file(
        Options(source, output, name, task, headers, command, force, live_writes, from_trace)
    )


@app.command()
def validate(
    file: File = DEFAULT_FILE,
    discover: Annotated[
        bool, typer.Option("--discover", help="Also check it against the servers' tools.")
    ] = False,
) -> None:
    """Check an experiment file, and say what it would do."""
    from chaosstudio.cli.validate import validate_file

    validate_file(file, discover)


@app.command()
def schema() -> None:
    """Print the JSON Schema of the experiment file, for an editor."""
    from chaosstudio.data.jsondata import dump_json
    from chaosstudio.engine.file.schema import json_schema

    typer.echo(dump_json(json_schema(), indent=2))


@app.command(cls=_TakesACommand)
def run(
    context: typer.Context,
    file: FileOrNone = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the result here.")] = None,
    pdf: Annotated[Path | None, typer.Option(help="Write a review packet here.")] = None,
    trials: Annotated[int | None, typer.Option(min=1, max=1000, help="Runs per profile.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**52, help="Of the first trial.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="Runs at once.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Just the profile of this name.")] = None,
    case: Annotated[list[str] | None, typer.Option(help="Just the case of this id.")] = None,
    sample: Annotated[
        int | None, typer.Option(min=1, help="So many cases, drawn by the seed.")
    ] = None,
    variant: Annotated[
        list[str] | None, typer.Option(help="Just the variant of this name.")
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Print each run's calls, answer and verdicts.")
    ] = False,
    baseline: Annotated[
        str | None, typer.Option(help="An earlier experiment: its id, or its --json file.")
    ] = None,
    max_drop: Annotated[
        float | None, typer.Option(min=0, max=100, help="Fail on a larger drop from the baseline.")
    ] = None,
    system_name: Annotated[str | None, typer.Option(help="The agent and its version.")] = None,
    judge: JudgeOption = None,
    live_writes: LiveWrites = False,
    max_model_calls: MaxModelCalls = None,
    max_cost: MaxCost = None,
) -> None:
    """Run an agent under faults, and gate the build.

    Exits with 0 if it passed, 1 if it failed, 2 for bad usage, and 3 with no verdict.
    """
    from chaosstudio.cli.run import Options, run_file

    options = Options(
        file=_file_to_use(file, context),
        command=context.meta["command"],
        junit=junit,
        json=json,
        pdf=pdf,
        trials=trials,
        seed=seed,
        jobs=jobs,
        only=only or (),
        cases=case or (),
        sample=sample,
        variants=variant or (),
        verbose=verbose,
        baseline=baseline,
        max_drop=max_drop,
        judge=judge,
        system_name=system_name,
        live_writes=live_writes,
        max_model_calls=max_model_calls,
        max_cost=max_cost,
    )
    raise typer.Exit(run_file(options))


@app.command(cls=_TakesACommand)
def explore(
    context: typer.Context,
    file: FileOrNone = None,
    case: Annotated[
        str | None, typer.Option(help="The case to search. By default, the first.")
    ] = None,
    variant: Annotated[str | None, typer.Option(help="The variant. By default, the first.")] = None,
    budget: Annotated[
        int | None, typer.Option(min=3, max=50_000, help="Runs in all.  [default: 200]")
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0.01, help="End after this long.")] = None,
    live_writes: LiveWrites = False,
    save: Annotated[
        bool, typer.Option("--save", help="Add the profiles that it finds to the file.")
    ] = False,
    json: Annotated[Path | None, typer.Option(help="Write the report here.")] = None,
    pdf: Annotated[Path | None, typer.Option(help="Write the report here, as a PDF.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**52, help="Of the search.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="Runs at once.")] = None,
    max_delay_ms: Annotated[
        int | None, typer.Option(min=1, max=120_000, help="The longest latency to try.")
    ] = None,
    no_prior: Annotated[
        bool, typer.Option("--no-prior", help="Ignore the workspace's past failures.")
    ] = False,
    resume: Annotated[UUID | None, typer.Option(help="Go on with the search of this id.")] = None,
    system_name: Annotated[str | None, typer.Option(help="The agent and its version.")] = None,
    judge: JudgeOption = None,
    max_model_calls: MaxModelCalls = None,
    max_cost: MaxCost = None,
) -> None:
    """Search for the faults that break an agent, and shrink them.

    Exits with 0 if it found none, 1 if it did, 2 for bad usage, and 3 with no verdict.
    """
    from chaosstudio.cli.explore import Options, explore_file

    options = Options(
        file=_file_to_use(file, context),
        command=context.meta["command"],
        case=case,
        variant=variant,
        budget=budget,
        minutes=minutes,
        save=save,
        live_writes=live_writes,
        json=json,
        pdf=pdf,
        seed=seed,
        jobs=jobs,
        max_delay_ms=max_delay_ms,
        no_prior=no_prior,
        resume=resume,
        judge=judge,
        system_name=system_name,
        max_model_calls=max_model_calls,
        max_cost=max_cost,
    )
    raise typer.Exit(explore_file(options))


@app.command()
def show(
    run: Annotated[
        str | None,
        typer.Argument(help="A run's id, its start, or its link. By default, the latest."),
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Cut nothing, and give the fix's code.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the run's export instead.")] = False,
) -> None:
    """Print a run: its calls, its answer, its verdicts and the fix."""
    from chaosstudio.cli.stored_runs import show_run

    show_run(run, is_full=full, as_json=json)


class _TakesAnAssistant(_TakesACommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx)[:-1], "-- ASSISTANT'S COMMAND..."]


@app.command(cls=_TakesAnAssistant)
def fix(
    context: typer.Context,
    run: Annotated[str, typer.Argument(help="The id or link of a run, an experiment or a search.")],
    failure: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Fix only a search's Nth failure.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option(help="The experiment file. By default, the run's own.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(help="The agent's command, in quotes. By default, the run's own.")
    ] = None,
    branch: Annotated[str | None, typer.Option(help="The name of the branch to keep.")] = None,
    link: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="An ignored path to share, and not to copy."),
    ] = None,
    minutes: Annotated[
        float, typer.Option(min=0.01, max=10_000, help="The assistant's time limit.")
    ] = 30,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="Runs at once.")] = None,
    judge: JudgeOption = None,
    max_model_calls: MaxModelCalls = None,
    max_cost: MaxCost = None,
    json: Annotated[Path | None, typer.Option(help="Write the result here.")] = None,
) -> None:
    """Have a coding assistant fix a failure, and keep its patch if the gate then passes.

    Exits with 0 if it kept a branch, 1 if it rejected the patch, 2 for bad usage, and 3 with no
    verdict.
    """
    from chaosstudio.cli.fix.command import fix_run
    from chaosstudio.cli.fix.failure import Options

    options = Options(
        run=run,
        assistant=context.meta["command"],
        failure=failure,
        file=file,
        agent=agent,
        branch=branch,
        links=link or (),
        minutes=minutes,
        jobs=jobs,
        judge=judge,
        json=json,
        max_model_calls=max_model_calls,
        max_cost=max_cost,
    )
    raise typer.Exit(fix_run(options))


@app.command()
def rescore(
    run: RunId,
    file: Annotated[
        Path | None, typer.Option(help="Take what this declares. By default chaos.yaml, if any.")
    ] = None,
) -> None:
    """Judge a run again, with today's judge and what is now declared about its tools."""
    from chaosstudio.cli.stored_runs import rescore_run

    raise typer.Exit(rescore_run(run, file or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)))


@app.command()
def override(
    run: RunId,
    seq: Annotated[
        int, typer.Argument(min=1, max=2**31 - 1, help="A call's number, as `show` gives it.")
    ],
    name: Annotated[
        str | None, typer.Argument(metavar="CLASS", help="Such as graceful_retry.")
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why. It is kept with the verdict.")] = None,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Go back to the judge's verdict.")
    ] = False,
) -> None:
    """Give a call's episode a verdict of your own, and score the run again."""
    from chaosstudio.cli.stored_runs import override_verdict

    if withdraw == (name is not None):
        raise typer.BadParameter("Give either a class and --reason, or --withdraw.")
    raise typer.Exit(override_verdict(run, seq, name, reason))


@app.command()
def shop(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 9000,
    stdio: Annotated[bool, typer.Option("--stdio", help="Speak over stdio instead.")] = False,
) -> None:
    """Serve the sample shop, an MCP server to try an agent on."""
    from chaosstudio.cli.ports import require_free
    from chaosstudio.demo.shop import Shop

    with suppress(KeyboardInterrupt):
        if stdio:
            Shop().server().run()
            return
        require_free("127.0.0.1", port, "--port")
        typer.echo(f"The sample shop is at http://127.0.0.1:{port}/mcp. Ctrl-C stops it.")
        Shop().server().run("streamable-http", port=port)


@app.command()
def mcp() -> None:
    """Serve a running studio to a coding assistant, as an MCP server on stdio."""
    from chaosstudio.cli.assistant import serve_assistant

    serve_assistant()


@app.command(hidden=True)
def pytest_runner() -> None:
    """Run experiments for the pytest plugin, which speaks JSON lines on stdio."""
    from chaosstudio.cli.pytest_runner import serve_plugin

    serve_plugin()


@app.command()
def sign_in() -> None:
    """Print a one-time link that signs you in as the operator."""
    from chaosstudio.cli.studio import new_sign_in_link

    typer.echo(new_sign_in_link())


@keys.command("create")
def create_key(
    workspace: Annotated[str, typer.Option(help="Its name. It is created if need be.")],
    name: Annotated[str, typer.Option(help="What the key is for.")] = "Command line",
) -> None:
    """Print a new API key."""
    from chaosstudio.cli.studio import new_api_key

    typer.echo(new_api_key(workspace, name))


@app.command()
def serve(
    process: Process,
    host: Host = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="8000 or 8001.")] = None,
    supervised: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run one of the studio's processes."""
    run_process(process, host, port, supervised)


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    add_help_option=False,
)
def manage(context: typer.Context) -> None:
    """Run one of Django's management commands."""
    from chaosstudio.cli import studio

    studio.manage(context.args)


@judge.command()
def calibrate(
    workspace: Annotated[str, typer.Option(help="Whose judge and overrides to use.")] = "default",
    part: Annotated[
        list[str] | None,
        typer.Option(help="held_out, overrides or tuning. By default, the first two."),
    ] = None,
    limit: Annotated[int, typer.Option(help="The most cases from each part.")] = 1000,
    json: Annotated[Path | None, typer.Option(help="Write the figures to this file.")] = None,
) -> None:
    """Measure how often the judge is wrong, on cases whose right verdict is known."""
    from chaosstudio.cli import calibrate

    calibrate.calibrate(workspace, part, limit, json)


# The commands of whoever runs an installation.


@app.command()
def backup(file: Path) -> None:
    """Copy the database to a file, while the studio runs."""
    from chaosstudio.cli import maintenance

    maintenance.back_up(file)
    typer.echo(f"Wrote {file}. It holds no encryption key, so keep those apart.")


@app.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Fill an empty database from a backup."""
    from chaosstudio.cli import maintenance

    maintenance.restore(file)


@app.command()
def rotate_key() -> None:
    """Encrypt every stored secret again, with a new key."""
    from chaosstudio.cli import maintenance

    typer.echo(maintenance.rotate_key())


@workspaces.command("list")
def list_workspaces() -> None:
    """Print each workspace's id and name."""
    from chaosstudio.cli import maintenance
    from chaosstudio.data.wording import printable

    for workspace in maintenance.workspaces():
        typer.echo(f"{workspace.pk}  {printable(workspace.name)}")


@workspaces.command()
def limits(
    workspace: UUID,
    changes: Annotated[
        list[str] | None, typer.Argument(help="NAME=VALUE, or NAME= for the installation's.")
    ] = None,
) -> None:
    """Print a workspace's limits, or change them."""
    from chaosstudio.cli import maintenance

    for name, value in maintenance.set_limits(workspace, changes or ()).items():
        typer.echo(f"{name}={value or ''}")


@workspaces.command()
def delete(
    workspace: UUID,
    yes: Annotated[bool, typer.Option("--yes", prompt="Delete all its data for good?")] = False,
) -> None:
    """Delete a workspace and everything in it."""
    from chaosstudio.cli import maintenance

    if not yes:
        raise typer.Abort
    maintenance.delete_workspace(workspace)
