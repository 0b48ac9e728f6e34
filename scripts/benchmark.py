"""Time jaxnn and its peers on the same work, on JAX's default device.

A run of every case writes docs/benchmarks/cpu.json or gpu.json and regenerates the tables in docs/performance.md.
The PyTorch peer needs the `benchmark` extra.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks import report, worker
from benchmarks.cases import CASES
from benchmarks.first_use import FIRST_USE_CASES
from benchmarks.timing import call_in_process, start_process, time_cases

LIBRARY_MODULES = {"JAX": "jax", "Optax": "optax", "PyTorch": "torch", "NumPy": "numpy"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names = sorted({*CASES["cpu"], *CASES["gpu"], *FIRST_USE_CASES})
    parser.add_argument("data", nargs="?", default="mnist", help="a directory of MNIST's IDX files, or mnist")
    parser.add_argument("--only", nargs="+", choices=names, metavar="CASE", help=f"any of {', '.join(names)}")
    parser.add_argument(
        "--repeats", type=int, default=5, help="timed calls of each implementation (default: 5)"
    )
    parser.add_argument("--output", type=Path, help="write the results here, and leave the docs unchanged")
    parser.add_argument("--commit", help="the commit to record, for a copy outside git")
    parser.add_argument(
        "--report", action="store_true", help="only regenerate the tables from the results files"
    )
    return parser.parse_args()


def get_versions() -> dict[str, str]:
    versions = {
        name: metadata.version(module) for name, module in LIBRARY_MODULES.items() if find_spec(module)
    }
    return {"Python": platform.python_version(), **versions, "scikit-learn": metadata.version("scikit-learn")}


def get_commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True).strip()


def run_benchmark(options: argparse.Namespace, dataset_path: Path) -> dict[str, Any]:
    """Time the selected cases. Results are written after each case, so an interrupted run keeps them."""
    with start_process() as process:
        call_in_process(process, worker.save_dataset, options.data, dataset_path)
        results = call_in_process(process, worker.describe_hardware)
    device_platform = results["platform"]
    if device_platform not in CASES:
        sys.exit(f"There are no cases for platform {device_platform!r}. Set JAX_PLATFORMS=cpu.")
    names = options.only or [*CASES[device_platform], *(FIRST_USE_CASES if device_platform == "cpu" else ())]
    if unknown := set(names) - {*CASES[device_platform], *FIRST_USE_CASES}:
        sys.exit(f"Platform {device_platform!r} has no case {', '.join(sorted(unknown))}.")
    results |= {"commit": options.commit or get_commit(), "versions": get_versions()}
    results |= {"repeat_count": options.repeats, "epochs": {}, "first_use": {}}

    def record_result(section: str, name: str, result: dict[str, Any]) -> None:
        results[section][name] = result
        print(f"{name}: speedup {report.compute_speedup(result['runs']):.2f}", file=sys.stderr)
        if options.output:
            write_results(results, options.output)

    cases = {name: case for name, case in CASES[device_platform].items() if name in names}
    for name, result in time_cases(cases, dataset_path, device_platform, options.repeats):
        record_result("epochs", name, result)
    for name, time_case in FIRST_USE_CASES.items():
        if name in names:
            record_result("first_use", name, time_case(options.data, options.repeats))
    return results


def write_results(results: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


def update_page() -> None:
    report.PAGE_PATH.write_text(
        report.render_page(report.PAGE_PATH.read_text(encoding="utf-8")), encoding="utf-8"
    )


def main() -> None:
    options = parse_arguments()
    if options.report:
        return update_page()

    # The processes share the GPU, OpenBLAS should choose its own kernels, and no compilation cache is warm.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false")
        results = run_benchmark(options, Path(directory, "dataset.npz"))
    print(report.format_results(results))
    if not options.only and not options.output:
        report.RESULTS_DIRECTORY.mkdir(exist_ok=True)
        write_results(results, report.RESULTS_DIRECTORY / f"{results['platform']}.json")
        update_page()
    mismatched = [
        name
        for name, case in results["epochs"].items()
        if not report.has_equivalent_results(name, case["runs"])
    ]
    return sys.exit(f"The implementations' results differ in: {', '.join(mismatched)}" if mismatched else 0)


if __name__ == "__main__":
    main()
