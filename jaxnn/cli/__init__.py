"""The `jaxnn` command. Each subcommand parses, calls the library and prints; none imports JAX to show help."""

import atexit
import errno
import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from jaxnn.cli.cache import set_cache_environment, with_compilation_cache
from jaxnn.cli.evaluate import evaluate
from jaxnn.cli.explain import explain
from jaxnn.cli.export import export
from jaxnn.cli.output import print_stderr
from jaxnn.cli.predict import predict
from jaxnn.cli.sweep import sweep
from jaxnn.cli.tour import tour
from jaxnn.cli.train import train
from jaxnn.errors import InputError, TrainingError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS: tuple[Callable[..., None], ...] = (train, sweep, evaluate, predict, explain, export, tour)
for command in _COMMANDS:
    # `train` and `sweep` install the cache themselves, since they import JAX while they read their data.
    app.command()(command if command in (train, sweep) else with_compilation_cache(command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"jaxnn {version('jaxnn-mlp')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Perceptrons and multilayer networks as pure JAX functions."""


def main() -> None:
    """Run a command, and convert its errors to a message and an exit code: 2 for bad input, 1 for a failure."""
    set_cache_environment()
    # Importing JAX allocates many long-lived objects, and scanning them for cycles slows a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="jaxnn")
        finally:
            sys.stdout.flush()
    except (InputError, TrainingError) as error:
        print_stderr(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        # Every file is written by `write_atomically`, which names it, so only standard output has no name.
        path = error.filename or ("standard output" if error.errno == errno.ENOSPC else None)
        print_stderr(f"Error: {path}: {error.strerror}." if path else f"Error: {error}", "red")
        sys.exit(1)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        print_stderr("Error: Out of memory. Use fewer rows, a smaller network or a smaller batch.", "red")
        sys.exit(1)
