"""The command line: flags to calls, one module per command. Commands import what they need when they run."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

from moorage.cli.terminal import say
from moorage.errors import ClusterUnreachableError, MoorageError

COMMANDS = ("run", "simulate", "explain", "capacity", "reschedule", "snapshot")
"""Each is a function of that name, in a module of that name."""


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("moorage", version("moorage"))
        raise typer.Exit


def _moorage(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A Kubernetes scheduler that also explains, simulates and reschedules."""


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_moorage)
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        if find_spec(f"moorage.cli.{name}"):
            app.command(name)(getattr(import_module(f"moorage.cli.{name}"), name))
    try:
        app(arguments, prog_name="moorage")
    except MoorageError as error:
        say("error", str(error))
        sys.exit(3 if isinstance(error, ClusterUnreachableError) else 2)
