"""Compare jaxnn's test error and time on public tables with those of CatBoost, LightGBM and RealMLP.

Each fit runs in a new process on the CPU, with no compilation cache, and its result is merged into the results
file at once. The time budget is ten times CatBoost's wall time, so CatBoost runs first. The peers and the
tables need the `benchmark` extra.
"""

import argparse
import json
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.worker import describe_hardware
from table_comparison import report
from table_comparison.cases import GROUPS, load_split
from table_comparison.learners import BUDGET_FACTOR, BUDGETED, LEARNERS, REFERENCE, measure_learner

DEFAULT_LEARNERS = {"main": list(LEARNERS), "small": [REFERENCE, "jaxnn", "jaxnn-single"]}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*GROUPS, *(name for cases in GROUPS.values() for name in cases)]
    parser.add_argument(
        "--tables",
        nargs="+",
        choices=names,
        default=list(GROUPS),
        metavar="NAME",
        help=f"any of {', '.join(names)}",
    )
    parser.add_argument(
        "--learners", nargs="+", choices=list(LEARNERS), help="default: all; three for small tables"
    )
    parser.add_argument(
        "--results", type=Path, default=report.RESULTS_PATH, help="the JSON file to merge into"
    )
    parser.add_argument("--report", action="store_true", help="only write the results into docs/recipes.md")
    return parser.parse_args()


def call_in_new_process(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments, **keywords).result()


def read_results(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def compare_learners(table_names: list[str], learner_names: list[str] | None, path: Path) -> None:
    """Measure the selected learners on the selected tables or groups, and merge each result into `path`."""
    hardware = "{device}, {core_count} cores".format_map(call_in_new_process(describe_hardware))
    results = read_results(path)
    for group, cases in GROUPS.items():
        for table_name in (name for name in cases if {group, name} & set(table_names)):
            split = load_split(table_name, cases[table_name])
            runs = results.get(table_name, {}).get("runs", {})
            results[table_name] = {
                "shape": [len(split.y_train) + len(split.y_test), split.x_train.shape[1]],
                "metric": "log loss" if split.is_classification else "RMSE",
                "runs": runs,
            }
            for name in filter((learner_names or DEFAULT_LEARNERS[group]).__contains__, LEARNERS):
                if name == BUDGETED and REFERENCE not in runs:
                    sys.exit(f"{BUDGETED} needs CatBoost's time on {table_name}. Add --learners {REFERENCE}.")
                options = (
                    {"time_budget": BUDGET_FACTOR * runs[REFERENCE]["wall_seconds"]}
                    if name == BUDGETED
                    else {}
                )
                run = call_in_new_process(measure_learner, name, split, **options)
                runs[name] = run | options | {"hardware": hardware}
                path.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
                print(f"{table_name}, {name}: {run}", file=sys.stderr)
    print(report.format_results(results))


def main() -> None:
    options = parse_arguments()
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    os.environ["JAX_PLATFORMS"] = "cpu"
    if options.report:
        page = report.render_page(report.PAGE_PATH.read_text(encoding="utf-8"), read_results(options.results))
        report.PAGE_PATH.write_text(page, encoding="utf-8")
    else:
        compare_learners(options.tables, options.learners, options.results)


if __name__ == "__main__":
    main()
