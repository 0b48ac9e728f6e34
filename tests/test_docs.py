"""The examples, links and reading list of the README and the manual."""

import ast
import inspect
import io
import re
import shlex
import tokenize
from collections import defaultdict
from pathlib import Path

import pytest
from PIL import Image

import jaxnn
from tests.support.commands import run_command

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
MAX_READING_LIST_LINE_COUNT = 900


def read_code(page, language):
    """Return the code blocks of `page` in `language` as one source text, with the page's line numbers."""
    text, source = page.read_text(encoding="utf-8"), ""
    for block in CODE_BLOCK_PATTERN.finditer(text):
        if block[1] == language:
            source += "\n" * (text.count("\n", 0, block.start(2)) - source.count("\n")) + block[2]
    return source


# The gallery's studies take minutes, so test_gallery.py runs them at a reduced size.
EXAMPLE_PAGES = [page for page in PAGES if read_code(page, "python") and page.name != "gallery.md"]
# The slow pages train default committees on tables, or many different networks.
PAGE_MARKS = dict.fromkeys(
    ("estimators.md", "models.md", "onnx.md", "recipes.md", "training.md", "tutorial.md"),
    (pytest.mark.slow, pytest.mark.optimized),
) | {"README.md": (pytest.mark.optimized,)}


def find_output_mismatches(source, file_name):
    """Run `source`, and return (line number, expected, actual) for each output that differs from its comment.

    A trailing comment states the output of a `print` call, or the repr of any other expression statement whose
    value is not None. Whitespace is normalized, and the outputs of a loop are joined by ", then ".
    """
    comments = {
        token.start[0]: token.string.removeprefix("#")
        for token in tokenize.generate_tokens(io.StringIO(source).readline)
        if token.type == tokenize.COMMENT
    }
    outputs = defaultdict(list)

    def record_print(line_number, *values, sep=" ", **_):
        outputs[line_number].append(sep.join(map(str, values)))

    def record_value(line_number, value):
        if value is not None:
            outputs[line_number].append(repr(value))

    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and node.end_lineno in comments:
            line_number = ast.Constant(node.end_lineno)
            match node.value:
                case ast.Call(ast.Name("print") as function, arguments):
                    function.id = "record_print"
                    arguments.insert(0, line_number)
                    outputs[node.end_lineno] = []
                case value:
                    node.value = ast.Call(ast.Name("record_value", ast.Load()), [line_number, value], [])
    namespace = {"__name__": "example", "record_print": record_print, "record_value": record_value}
    exec(compile(ast.fix_missing_locations(tree), file_name, "exec"), namespace)
    return [
        (line_number, comments[line_number].strip(), actual)
        for line_number, texts in sorted(outputs.items())
        if (actual := ", then ".join(texts)).split() != comments[line_number].split()
    ]


def read_prose(page):
    return CODE_BLOCK_PATTERN.sub("", page.read_text(encoding="utf-8"))


def read_anchors(page):
    """Return the anchors that GitHub gives to the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def find_broken_links(page):
    def is_valid(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in read_anchors(target))

    return [
        link for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(page)) if not is_valid(link)
    ]


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=PAGE_MARKS.get(page.name, ())) for page in EXAMPLE_PAGES]
)
def test_python_examples_give_the_outputs_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = read_code(page, "python")
    for library in re.findall(r"^import (optuna|polars)\b", source, re.MULTILINE):
        pytest.importorskip(library)
    assert find_output_mismatches(source, str(page)) == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("print(1, 'a#b')  # 1 a#b\nx = 2  # a remark\n[].clear()  # a remark\nprint(3)", []),
        ("print(1 + 1)  # 3", [(1, "3", "2")]),
        ("x = 1\n(x, 'a')  # (1, 'b')", [(2, "(1, 'b')", "(1, 'a')")]),
        ("for i in (1, 2):\n    print(i)  # 1", [(2, "1", "1, then 2")]),
        ("if False:\n    print(1)  # 1", [(2, "1", "")]),
    ],
)
def test_find_output_mismatches_reports_only_wrong_outputs(source, expected):
    assert find_output_mismatches(source, "example") == expected


@pytest.mark.optimized
@pytest.mark.slow
def test_readme_commands_exit_with_code_zero(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [f"{row},{20 + row * 37 % 80},{'yes' if row * 37 % 80 > 40 else 'no'}\n" for row in range(200)]
    for name in ("loans.csv", "applicants.csv"):
        Path(name).write_text("id,income,repaid\n" + "".join(rows))
    Image.fromarray(255 - jaxnn.load_data().test.inputs[0]).save("digit.jpg")
    lines = filter(None, (shlex.split(line, comments=True) for line in read_code(README, "sh").splitlines()))
    # The tour has a test of its own.
    commands = [line for line in lines if line[0] in ("jaxnn", "scripts/run") and line[1] != "tour"]
    assert len(commands) > 5
    for command in commands:
        exit_code, _, errors = run_command(capsys, *command[1:])
        assert exit_code == 0, (command, errors)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert find_broken_links(page) == []


def test_find_broken_links_reports_missing_files_and_anchors(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "## The `fit` call, again\n```sh\n# comment\n```\n"
        "[1](#the-fit-call-again) [2](a.md) [3](https://example.org) [4](a.md#comment) [5](b.md)"
    )
    assert find_broken_links(page) == ["a.md#comment", "b.md"]


def test_tutorial_reading_list_is_short_and_includes_both_training_loops():
    items = re.findall(r"^(?:\||- |\d+\. ).*", read_prose(ROOT / "docs" / "tutorial.md"), re.MULTILINE)
    paths = {ROOT / "jaxnn" / name for name in re.findall(r"`(?:jaxnn/)?([\w/]+\.py)`", "\n".join(items))}
    perceptron_fit_path = Path(inspect.getsourcefile(inspect.unwrap(jaxnn.perceptron.fit)))
    assert {ROOT / "jaxnn" / "training" / "epoch.py", perceptron_fit_path} <= paths
    line_counts = {path: len(path.read_text(encoding="utf-8").splitlines()) for path in paths}
    assert sum(line_counts.values()) <= MAX_READING_LIST_LINE_COUNT, line_counts
