"""The commands and their options. Each imports its own work, so that `--help` stays quick."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import Annotated

import typer

app = typer.Typer(
    help="Break an AI agent's tools on purpose, and score how it coped.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
keys = typer.Typer(help="API keys.", no_args_is_help=True)
app.add_typer(keys, name="key")

Host = Annotated[str, typer.Option(help="The address to listen on.")]


class Process(StrEnum):
    WEB = "web"
    PROXY = "proxy"
    WORKER = "worker"
    BEAT = "beat"


@contextmanager
def _plain_errors() -> Iterator[None]:
    from chaosstudio.cli.errors import CommandFailed
    from chaosstudio.config import BadSetting

    try:
        yield
    except (BadSetting, CommandFailed) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(getattr(error, "exit_code", 2)) from None


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(version("chaosstudio"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def up(
    port: Annotated[int, typer.Option(min=1, max=65535, help="For pages and the API.")] = 8000,
    proxy_port: Annotated[int, typer.Option(min=1, max=65535, help="For agents.")] = 8001,
    host: Host = "127.0.0.1",
) -> None:
    """Run the whole studio on this machine, until Ctrl-C."""
    from chaosstudio.cli.up import run_studio

    with _plain_errors():
        run_studio(host, port, proxy_port)


@app.command()
def demo() -> None:
    """Score three sample agents against a sample shop."""
    from chaosstudio.cli.demo import run_demo

    with _plain_errors():
        run_demo()


@app.command()
def shop(port: Annotated[int, typer.Option(min=1, max=65535)] = 9000) -> None:
    """Serve the sample shop, an MCP server to try an agent on."""
    from chaosstudio.cli.ports import require_free
    from chaosstudio.demo.shop import Shop

    with _plain_errors(), suppress(KeyboardInterrupt):
        require_free("127.0.0.1", port, "--port")
        typer.echo(f"The sample shop is at http://127.0.0.1:{port}/mcp. Ctrl-C stops it.")
        Shop().server().run("streamable-http", port=port)


@app.command()
def sign_in() -> None:
    """Print a one-time link that signs you in as the operator."""
    from chaosstudio.cli.studio import new_sign_in_link

    with _plain_errors():
        typer.echo(new_sign_in_link())


@keys.command("create")
def create_key(
    workspace: Annotated[str, typer.Option(help="Its name. It is created if need be.")],
    name: Annotated[str, typer.Option(help="What the key is for.")] = "Command line",
) -> None:
    """Print a new API key."""
    from chaosstudio.cli.studio import new_api_key

    with _plain_errors():
        typer.echo(new_api_key(workspace, name))


@app.command()
def serve(
    process: Process,
    host: Host = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="8000 or 8001.")] = None,
    supervised: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run one of the studio's processes."""
    from chaosstudio.cli.serve import run_process

    with _plain_errors():
        run_process(process, host, port, supervised)


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    add_help_option=False,
)
def manage(context: typer.Context) -> None:
    """Run one of Django's management commands."""
    from chaosstudio.cli import studio

    with _plain_errors():
        studio.manage(context.args)
