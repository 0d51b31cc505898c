"""The command line. Commands import what they need when they run, so that --help is quick."""

import sys
from typing import Annotated

import typer

from unskew.cli.build import build
from unskew.cli.check import check
from unskew.cli.convert import convert
from unskew.cli.demo import demo
from unskew.cli.evaluate import evaluate
from unskew.cli.export import export
from unskew.cli.guess import guess
from unskew.cli.output import tell
from unskew.cli.prune import prune
from unskew.cli.quantize import quantize
from unskew.cli.recipes import prep, show
from unskew.cli.run import run
from unskew.cli.train import train
from unskew.errors import UnskewError
from unskew.exit_codes import BAD_INPUT, BROKEN_PIPE

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (demo, show, prep, check, guess, run, export, build, convert, quantize, train, prune):
    app.command()(command)
app.command("eval")(evaluate)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"unskew {version('unskew')}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find out why a deployed vision model gives other answers than it gave in training.

    Exit codes: 0 same or harmless, 1 skew, 2 bad input, 3 cannot tell.
    """


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="unskew")
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):
            sys.exit(BROKEN_PIPE)  # and not typer's 1
        raise
    except UnskewError as error:
        tell(f"error: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        tell(f"error: {UnskewError(f'{error.strerror or error}.', error.filename)}")
        sys.exit(BAD_INPUT)
    except Exception:
        # Python's own exit code for a crash is 1, which here would mean "skew".
        sys.excepthook(*sys.exc_info())
        sys.exit(BAD_INPUT)
