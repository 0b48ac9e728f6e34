"""What `train` and `sweep` do before training: initialize the hosts, prepare the data, and print a summary."""

import importlib
import os
import sys
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from jaxnn._utils.formatting import format_list
from jaxnn._utils.setting_format import format_settings
from jaxnn.cli.cache import install_compilation_cache
from jaxnn.cli.options import DATA_OPTIONS, HOST_OPTIONS
from jaxnn.cli.output import print_stderr, print_stdout, print_table
from jaxnn.errors import InputError

if TYPE_CHECKING:
    from jaxnn.recipes.problem import Problem


def initialize_distributed(options: dict[str, Any]) -> bool:
    """Pop the multi-host options and pass them to JAX. Return whether this is the primary process."""
    host_options = {name: options.pop(name) for name in HOST_OPTIONS if name in options}
    if not host_options:
        return True
    import jax

    # JAX's CPU collectives log to descriptor 1, so standard output moves to another descriptor.
    sys.stdout = os.fdopen(
        os.dup(1), "w", buffering=1, encoding=sys.stdout.encoding, errors=sys.stdout.errors
    )
    os.dup2(2, 1)
    try:
        jax.distributed.initialize(**host_options)
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot join the other hosts: {error}") from error
    return jax.process_index() == 0


def load_problem(options: dict[str, Any]) -> Problem:
    """Pop the data options, and prepare the data while another thread imports JAX."""
    from jaxnn.recipes.preparation import prepare

    import_thread = threading.Thread(target=importlib.import_module, args=("jaxnn.workflows.train",))
    import_thread.start()
    try:
        problem = prepare(**{name: options.pop(name) for name in DATA_OPTIONS if name in options})
    finally:
        import_thread.join()
    install_compilation_cache()
    return problem


def print_run_header(problem: Problem, recipe: str, settings: Mapping[str, Any], is_quiet: bool) -> None:
    """Print the notes and, unless `is_quiet`, the device, the data, all that was inferred, and the settings."""
    for note in problem.source.notes:
        print_stderr(note)
    if is_quiet:
        return
    summary = describe_problem(problem)
    counts = ", ".join(f"{count:,} {split}" for split, count in problem.counts.items() if count)
    labels = f": {format_list(problem.labels, 10)}" if problem.labels else ""
    print_stdout(f"Device    {summary['device']}")
    print_stdout(f"Data      {problem.source.name}: {counts} rows")
    if file_format := summary["format"]:
        print_stdout(f"Format    {format_settings(file_format, file_format)}")
    print_stdout(f"Task      {problem.task} of {problem.source.target_name}{labels}")
    print_stdout(
        f"Recipe    {recipe}: {format_settings(settings, (n for n in settings if settings[n] is not None))}"
    )
    if problem.encoding.input_schema.layout:
        print_table(("column", "read as"), summary["columns"].items(), "Columns")


def describe_problem(problem: Problem) -> dict[str, Any]:
    """Return the summary of the data, for JSON."""
    from jaxnn._utils.devices import describe_devices

    layout = problem.encoding.input_schema.layout
    return {
        "device": describe_devices(),
        "task": problem.task,
        "target": problem.source.target_name,
        "labels": problem.labels,
        "rows": problem.counts,
        "format": layout.describe() if layout else {},
        "columns": dict(problem.encoding.describe()),
        "notes": problem.source.notes,
    }
