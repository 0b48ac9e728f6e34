import csv
from functools import partial

import numpy as np
import pytest

import jaxnn
from tests.support.commands import UNSAFE_LABELS, run_command


@pytest.fixture
def run(capsys):
    return partial(run_command, capsys)


@pytest.fixture(scope="package")
def loans(tmp_path_factory):
    path, random = tmp_path_factory.mktemp("loans") / "loans.csv", np.random.default_rng(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "income", "[b]city", "verdict"])
        for row, income in enumerate(random.uniform(10, 90, 240).round(1)):
            writer.writerow(
                [f"{row:04}", income, random.choice(["Oslo", "Rome"]), UNSAFE_LABELS[int(income > 50)]]
            )
    return path


@pytest.fixture(scope="package")
def loan_model(loans):
    jaxnn.train(loans, epochs=40, out=loans.with_name("model.safetensors"))
    return loans.with_name("model.safetensors")
