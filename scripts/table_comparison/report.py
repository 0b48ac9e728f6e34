"""The results file as Markdown tables."""

import re
from collections.abc import Callable, Iterable
from statistics import geometric_mean, median
from typing import Any

from benchmarks.report import RESULTS_DIRECTORY, format_table

from table_comparison.cases import GROUPS
from table_comparison.learners import LEARNERS, REFERENCE

RESULTS_PATH = RESULTS_DIRECTORY / "tables.json"
PAGE_PATH = RESULTS_DIRECTORY.parent / "recipes.md"
START_MARKER, END_MARKER = "<!-- tables:start -->", "<!-- tables:end -->"

GROUP_TITLES = {"main": "Table", "small": "Small, wide or noisy table"}
SUMMARIES = (
    ("Error, geometric mean", "error", geometric_mean),
    ("Error, median", "error", median),
    ("CPU time, geometric mean", "cpu_seconds", geometric_mean),
    ("Wall time, geometric mean", "wall_seconds", geometric_mean),
)


def format_group(title: str, tables: dict[str, Any]) -> str:
    """Format each learner's error and time as ratios to the reference's. A summary of fewer tables says so."""
    names = [
        name
        for name in LEARNERS
        if name != REFERENCE and any(name in each["runs"] for each in tables.values())
    ]

    def format_summary(name: str, key: str, summarize: Callable[[Iterable[float]], float]) -> str:
        runs = [table["runs"] for table in tables.values() if name in table["runs"]]
        value = summarize([run[name][key] / run[REFERENCE][key] for run in runs])
        return f"**{value:.3f}**" + (
            f" ({len(runs)} of {len(tables)} tables)" if len(runs) < len(tables) else ""
        )

    rows = []
    for table_name, table in tables.items():
        runs, reference = table["runs"], table["runs"][REFERENCE]
        rows.append(
            [
                table_name,
                "{:,} × {:,}".format(*table["shape"]),
                f"{table['metric']} {reference['error']:,.{4 if reference['error'] < 100 else 0}f}",
                f"{reference['cpu_seconds']:.1f}",
                *(
                    f"{runs[name]['error'] / reference['error']:.3f}" if name in runs else ""
                    for name in names
                ),
            ]
        )
    for label, key, summarize in SUMMARIES:
        rows.append([f"**{label}**", "", "", "", *(format_summary(name, key, summarize) for name in names)])
    header = [
        title,
        "Rows × columns",
        "CatBoost's error",
        "Its CPU s",
        *(LEARNERS[name].title for name in names),
    ]
    return format_table(header, rows)


def format_results(results: dict[str, Any]) -> str:
    """Return the tables of each group that has results, then the hardware and the versions."""
    sections = []
    for group, cases in GROUPS.items():
        if tables := {
            name: results[name] for name in cases if REFERENCE in results.get(name, {}).get("runs", ())
        }:
            sections.append(format_group(GROUP_TITLES[group], tables))
    runs = [(name, run) for table in results.values() for name, run in table["runs"].items()]
    hardware = sorted({run["hardware"] for _, run in runs})
    versions = sorted({f"{LEARNERS[name].distribution} {run['version']}" for name, run in runs})
    return "\n\n".join([*sections, f"{'; '.join(hardware)}. {', '.join(versions)}."])


def render_page(page: str, results: dict[str, Any]) -> str:
    """Return `page` with the tables between its markers."""
    section = f"{START_MARKER}\n{format_results(results)}\n{END_MARKER}"
    page, count = re.subn(f"{START_MARKER}.*?{END_MARKER}", lambda _: section, page, flags=re.DOTALL)
    if count != 1:
        raise ValueError(f"The page needs one pair of {START_MARKER} and {END_MARKER}, and has {count}.")
    return page
