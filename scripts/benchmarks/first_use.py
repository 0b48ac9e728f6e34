"""Time what a user waits for in a new process, compilation included, against scikit-learn's `MLPClassifier`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median
from typing import Any

from benchmarks.cases import JAXNN, SCIKIT_LEARN
from benchmarks.timing import interleave_timers

CACHED = "jaxnn, cached"

SCIKIT_LEARN_TRAINING = """
import json, sys
import jaxnn
from sklearn.neural_network import MLPClassifier

data = jaxnn.load_data(sys.argv[1])
x, test_x = (each.inputs.reshape(len(each.inputs), -1).astype("float32") / 255 for each in (data, data.test))
model = MLPClassifier(early_stopping=True, random_state=int(sys.argv[-1])).fit(x, data.targets)
print(json.dumps({"test_accuracy": model.score(test_x, data.test.targets)}))
"""
CROSS_VALIDATION = """
import json, sys, time
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

if sys.argv[1] == "jaxnn":
    from jaxnn.estimators import NetworkClassifier

    model = NetworkClassifier(bags=json.loads(sys.argv[2]), random_state=int(sys.argv[-1]))
else:
    model = make_pipeline(StandardScaler(), MLPClassifier(random_state=int(sys.argv[-1])))
x, y = load_breast_cancer(return_X_y=True)
start = time.perf_counter()
accuracy = cross_val_score(model, x, y).mean()
print(json.dumps({"test_accuracy": accuracy, "seconds": time.perf_counter() - start}))
"""


def time_commands(commands: dict[str, list[str]], repeat_count: int) -> dict[str, Any]:
    """Run each Python command with seeds 0, 1, …. A repeat's commands share a new compilation cache."""
    accuracies: dict[str, list[float]] = {name: [] for name in commands}

    def time_command(name: str, cache_directory: str) -> float:
        seed = str(len(accuracies[name]))
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{cache_directory}/{seed}"}
        start = time.perf_counter()
        command = [sys.executable, *commands[name], "--seed", seed]
        output = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
        accuracies[name].append(output["test_accuracy"])
        return output.get("seconds", time.perf_counter() - start)

    with tempfile.TemporaryDirectory() as cache_directory:
        timers = {name: partial(time_command, name, cache_directory) for name in commands}
        seconds = interleave_timers(timers, repeat_count)
    return {name: {"seconds": seconds[name], "accuracy": median(accuracies[name])} for name in commands}


def time_train_command(source: str, repeat_count: int) -> dict[str, Any]:
    command = ["-m", "jaxnn", "train", source, "--json"]
    commands = {JAXNN: command, CACHED: command, SCIKIT_LEARN: ["-c", SCIKIT_LEARN_TRAINING, source]}
    return {"work": "`jaxnn train` on MNIST, whole process", "runs": time_commands(commands, repeat_count)}


def time_cross_validation(bags: int | None, source: str, repeat_count: int) -> dict[str, Any]:
    commands = {name: ["-c", CROSS_VALIDATION, name, json.dumps(bags)] for name in (JAXNN, SCIKIT_LEARN)}
    return {
        "work": f"`cross_val_score` on 569 rows, first call, {'one network' if bags else 'default committee'}",
        "runs": time_commands(commands, repeat_count),
    }


FIRST_USE_CASES = {
    "train-command": time_train_command,
    "cross-validation": partial(time_cross_validation, 1),
    "cross-validation-committee": partial(time_cross_validation, None),
}
