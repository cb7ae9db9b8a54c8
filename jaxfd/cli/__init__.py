"""The command line: the only owner of the terminal and of JAX's global settings.

Commands import JAX and the rest of jaxfd when they run, so that `--help` answers at once.
"""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import jaxfd
from jaxfd.cli import detecting, fitting, isolating, simulating, terminal

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jaxfd {jaxfd.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Detect faults in traction drives and other multichannel sensor data."""


for command in (
    simulating.demo,
    simulating.simulate,
    fitting.fit,
    fitting.adapt,
    detecting.detect,
    isolating.learn_faults,
    isolating.isolate,
):
    app.command()(command)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. A user's mistake is one line on standard error."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: terminal.note(f"warning: {message}")
            status = app(list(arguments) or ["--help"], prog_name="jaxfd", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except (BrokenPipeError, SystemExit) as error:
        # Typer answers a closed pipe by exiting with status 1, which is that of a mistake.
        if not isinstance(error.__context__ if isinstance(error, SystemExit) else error, BrokenPipeError):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except typer.TyperException as error:
        terminal.note(f"error: {error.format_message()}")
        return 2
    except OSError as error:
        terminal.note(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except (ValueError, FloatingPointError, ImportError, MemoryError) as error:
        terminal.note(f"error: {error}")
    return 1


def main() -> None:
    from jaxfd.cli import cache

    # Importing JAX makes many objects and little garbage: collecting it took a quarter of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    cache.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A channel's name may have letters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
