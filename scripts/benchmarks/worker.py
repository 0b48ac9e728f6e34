"""What runs in an implementation's own process: set up, time, and report."""

import math
import os
import platform
import resource
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks import trainers
from benchmarks.arrays import compute_layer_inputs, flatten_images
from benchmarks.cases import BFLOAT16, JAX, JAXNN, NUMPY, SCIKIT_LEARN, TORCH, Case

TRAINER_BUILDERS = {
    JAXNN: trainers.build_jaxnn_trainer,
    BFLOAT16: partial(trainers.build_jaxnn_trainer, bfloat16=True),
    NUMPY: trainers.build_numpy_trainer,
    JAX: trainers.build_jax_trainer,
    SCIKIT_LEARN: trainers.build_scikit_learn_trainer,
}

_process_state: dict[str, Any] = {}


def save_dataset(source: str, path: Path) -> None:
    """Read MNIST once, into a file that the other processes load without importing jaxnn."""
    import jaxnn

    data = jaxnn.load_data(source)
    np.savez(path, x=data.inputs, y=data.targets, test_x=data.test.inputs, test_y=data.test.targets)


def describe_hardware() -> dict[str, Any]:
    """Return JAX's platform, the device's name and the number of CPU cores."""
    import jax

    device = jax.devices()[0]
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    cpu = next(
        (line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine()
    )
    name = cpu if device.platform == "cpu" else device.device_kind
    return {"platform": device.platform, "device": name, "core_count": os.process_cpu_count()}


def get_peak_gigabytes() -> float:
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 1e9


def prepare_trainer(name: str, case: Case, dataset_path: Path, device_platform: str) -> float:
    """Build the trainer, and return the seconds of its first call, which compiles."""
    warnings.simplefilter("ignore")
    with np.load(dataset_path) as dataset:
        # The peers have no short last batch, so every implementation gets whole batches.
        row_count = min(case.row_count, len(dataset["y"])) // case.batch_size * case.batch_size
        x, y = (
            flatten_images(dataset["x"][:row_count], case.sizes[0]),
            dataset["y"][:row_count].astype(np.int32),
        )
        test_data = flatten_images(dataset["test_x"], case.sizes[0]), dataset["test_y"]
    if case.is_centered:
        mean = x.mean()
        x, test_data = x - mean, (test_data[0] - mean, test_data[1])
    initial_gigabytes = psutil.Process().memory_info().rss / 1e9
    if name == TORCH:
        from benchmarks.torch_trainer import build_torch_trainer

        train = build_torch_trainer(case, x, y, device_platform)
    else:
        train = TRAINER_BUILDERS[name](case, x, y)
    _process_state.update(case=case, test_data=test_data, train=train, initial_gigabytes=initial_gigabytes)
    return time_training()


def time_training() -> float:
    start = time.perf_counter()
    _process_state["layers"] = _process_state["train"]()
    return time.perf_counter() - start


def measure_outcome() -> dict[str, float]:
    """Return the last member's test accuracy and last layer's norm, and the host memory that training added."""
    gigabytes = get_peak_gigabytes() - _process_state["initial_gigabytes"]
    x, y = _process_state["test_data"]
    logits = compute_layer_inputs(_process_state["case"], _process_state["layers"], x)[-1]
    return {
        "accuracy": float(np.mean(logits.argmax(axis=1) == y)),
        "weight_norm": math.sqrt(math.fsum(np.square(_process_state["layers"][-1][0], dtype=float).flat)),
        "extra_gigabytes": round(gigabytes, 3),
    }
