import json
import socket

import jax
import pytest

import jaxnn
from jaxnn._utils import devices
from tests.support.sweeps import assert_close, list_arrays, read_output, run_sweep, start_python, write_table

# Folds with their own rows, pruning and probes. Ten groups on three devices leave two to fill with repeats.
SHARDED_GRID = {"validation": None, "folds": 5, "seeds": 2, "train_size": 40, "halving": 2, "epochs": 4}
SEVERAL_DEVICES = """
import sys, jax, numpy as np, pytest
jax.config.update("jax_num_cpu_devices", 3)
from jaxnn.sweeps.execution import trainer
from tests.sweeps.test_devices import SHARDED_GRID, get_output_bias, run_sweep
iterate_epochs, layouts = trainer.iterate_epochs, []
def record_layout(stack, *args, **kwargs):
    layouts.append([shard.data.shape for shard in stack.network.layers[0].weights.addressable_shards])
    return iterate_epochs(stack, *args, **kwargs)
pytest.MonkeyPatch().setattr(trainer, "iterate_epochs", record_layout)
run_sweep(**SHARDED_GRID, probes={"bias": get_output_bias}, out=sys.argv[1])
print(layouts)

from jaxnn.sweeps.execution.data import FoldGroup, TrainingData
rows = np.arange(20, dtype=np.int32).reshape(5, 4)
group = FoldGroup(TrainingData(None, None, indices=rows), None)
indices, _ = group.select_folds(np.array([4, 0, 4]), "gpu")
assert [shard.data.tolist() for shard in indices.addressable_shards] == rows[[4, 0, 4], None].tolist()
"""

# Only process 1 is interrupted, and only process 0 has the directory.
TWO_HOSTS = """
import signal, sys, jax, pytest
address, process_id = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(address, 2, process_id, cluster_detection_method="deactivate",
                           coordinator_bind_address=address)
import jaxnn
from tests.support.sweeps import assert_close, create_interrupter, list_arrays, run_sweep
signal.signal(signal.SIGINT, signal.default_int_handler)
options = {"learning_rate": 0.1, "seeds": 3, "epochs": 600}
def try_sweep(**changes):
    try:
        run_sweep(**options | changes, out="run")
    except (KeyboardInterrupt, jaxnn.InputError, jaxnn.TrainingError) as error:
        print("ended:", type(error).__name__, error)
try_sweep(key=process_id)
try_sweep(progress=create_interrupter(pytest.MonkeyPatch()) if process_id else None)
try_sweep(epochs=5)
updates = []
resumed = run_sweep(**options, out="run", progress=updates.append)
assert_close(list_arrays(resumed), list_arrays(run_sweep(**options)), 0)
print("ended: restored", sum(update.metrics.cost.size for update in updates if update.restored))
"""


def get_output_bias(net):
    return net.layers[-1].bias


@pytest.fixture
def address():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def working_directories(tmp_path):
    directories = tmp_path / "primary", tmp_path / "secondary"
    for directory in directories:
        directory.mkdir()
    return directories


def test_sweep_on_three_devices_equals_one_device(tmp_path):
    with start_python("-c", SEVERAL_DEVICES, tmp_path) as process:
        expected = run_sweep(**SHARDED_GRID, probes={"bias": get_output_bias})
        assert read_output(process).strip() == str([[(8, 5, 4)] * 3, [(4, 5, 4)] * 3])
    assert_close(list_arrays(jaxnn.load_sweep(tmp_path)), list_arrays(expected))


@pytest.mark.slow
def test_command_on_two_hosts_equals_one_device_and_only_primary_writes(
    tmp_path, working_directories, address
):
    table, (primary_directory, secondary_directory) = write_table(tmp_path / "trees.csv"), working_directories
    command = ["-m", "jaxnn", "sweep", table, "--recipe", "classic", "--hidden", 5, "--epochs", 10]
    command += ["--learning-rate", 2, "--seeds", 3, "--out", "run", "--json", "--num-processes", 2]
    command += ["--coordinator-address", address, "--cluster-detection-method", "deactivate", "--process-id"]
    loopback = {"JAX_COORDINATOR_BIND_ADDRESS": address}
    with (
        start_python(*command, 0, cwd=primary_directory, **loopback) as primary,
        start_python(*command, 1, cwd=secondary_directory, **loopback) as secondary,
    ):
        report, secondary_output = json.loads(read_output(primary)), read_output(secondary)
    expected = jaxnn.search(table, recipe="classic", hidden=5, learning_rate=2, seeds=3, epochs=10)
    assert_close(list_arrays(jaxnn.load_sweep(primary_directory / "run")), list_arrays(expected.result))
    assert report["best"]["test_accuracy"] == expected.test.figures["accuracy"]
    assert (primary_directory / "run" / "best.safetensors").exists()
    assert not secondary_output and not list(secondary_directory.iterdir())


def test_two_hosts_refuse_stop_and_resume_together(working_directories, address):
    with (
        start_python("-c", TWO_HOSTS, address, 0, cwd=working_directories[0]) as primary,
        start_python("-c", TWO_HOSTS, address, 1, cwd=working_directories[1]) as secondary,
    ):
        outputs = read_output(primary), read_output(secondary)
    errors = "TrainingError The sweep was interrupted on another host", "KeyboardInterrupt"
    for output, error in zip(outputs, errors, strict=True):
        differing, interrupted, refused, resumed = output.split("ended: ")[1:]
        assert differing.startswith("InputError The hosts have different data")
        assert interrupted.startswith(error)
        assert refused.startswith("InputError run holds a run with epochs = 600")
        assert resumed.split() == ["restored", str(3 * 256)]
    assert not list(working_directories[1].iterdir())


@pytest.mark.parametrize(
    ("stats", "expected"),
    [({"bytes_in_use": 5}, 1000), (None, 1000), ({"bytes_limit": 30, "bytes_in_use": 5}, 25)],
)
def test_get_free_device_memory_without_limit_uses_host_memory(monkeypatch, stats, expected):
    monkeypatch.setattr(
        jax, "local_devices", lambda: [type("Device", (), {"memory_stats": lambda _: stats})()]
    )
    monkeypatch.setattr(devices, "get_free_host_memory", lambda: 1000 * jax.local_device_count())
    assert devices.get_free_device_memory() == expected


@pytest.mark.parametrize("controller", ["", "memory"], ids=["cgroup v2", "cgroup v1"])
def test_get_free_host_memory_obeys_limit_of_parent_control_group(monkeypatch, tmp_path, controller):
    limit_file, usage_file, prefix = devices.CGROUP_MEMORY_FILES[controller]
    for group, limit in (("pod", "5000"), ("pod/container", "max")):
        (directory := tmp_path / controller / group).mkdir(parents=True)
        (directory / limit_file).write_text(f"{limit}\n")
        (directory / usage_file).write_text("3000\n")
        (directory / "memory.stat").write_text(
            f"anon 2500\n{prefix}active_file 100\n{prefix}inactive_file 400\n"
        )
    (tmp_path / "cgroup").write_text(f"3:cpu:/\n0:{controller}:/pod/container\n")
    monkeypatch.setattr(devices, "PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(devices, "CGROUP_ROOT", tmp_path)
    assert devices.get_free_host_memory() == 2500
