"""The gallery's code runs, at a reduced size, and saves the figures that the page shows."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxnn

SCRIPT_PATH = Path(__file__).parents[1] / "scripts" / "make_gallery.py"


def run_reduced_sweep(key, data, sweep=jaxnn.sweep, members=None, **settings):
    """Train one network for each traced axis value, for two steps or epochs, and compile one program."""
    settings |= {name: 2 for name in ("epochs", "steps") if name in settings}
    settings |= {name: np.min(settings[name]).item() for name in ("hidden", "train_size") if name in settings}
    result = sweep(
        key, data, members=members and members[:1], **settings | {"seeds": 1, "strategy": "reference"}
    )
    return result.take(np.zeros(len(members), int)) if members else result


@pytest.mark.slow
def test_write_figures_saves_the_figures_that_the_page_links(tmp_path, monkeypatch):
    monkeypatch.setattr(jaxnn, "sweep", run_reduced_sweep)
    plt.switch_backend("agg")
    script = runpy.run_path(str(SCRIPT_PATH))
    page = script["PAGE_PATH"].read_text(encoding="utf-8")
    assert len(script["read_sections"]()) == page.count("```python")

    script["write_figures"](script["list_studies"](), tmp_path)
    plt.close("all")
    assert {path.name for path in tmp_path.iterdir()} == set(re.findall(r"\]\(figures/(.*?)\)", page))
