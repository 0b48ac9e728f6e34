"""Settings and fixtures of the whole suite. Environment variables also reach the child processes of tests."""

import gc
import os
from pathlib import Path

# The libraries read these variables when they are imported.
ENVIRONMENT_DEFAULTS = {
    # Compilation dominates the suite's time. Entries are keyed by program, options and JAX version, so
    # workers, child processes and later runs can share them. `pytest --cache-clear` deletes them.
    "JAX_COMPILATION_CACHE_DIR": str(Path(__file__).parents[1] / ".pytest_cache" / "d" / "jax"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    # The same filters as in pyproject.toml, for child processes.
    "PYTHONWARNINGS": "error::DeprecationWarning,error::FutureWarning,error::PendingDeprecationWarning",
    # Several processes share one GPU.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # The workers already occupy every core, and idle BLAS and OpenMP threads spin.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # For the same reason, dividing a compilation among threads only adds work.
    "XLA_FLAGS": "--xla_cpu_parallel_codegen_split_count=1",
}
os.environ.update(ENVIRONMENT_DEFAULTS | dict(os.environ))

import jax  # noqa: E402
import pytest  # noqa: E402

# Tracing creates many long-lived objects, which frequent collections would traverse again and again.
gc.set_threshold(100_000)

jax.config.update("jax_numpy_rank_promotion", "raise")
if jax.default_backend() == "cpu":
    # Skip LLVM's optimizations, but not XLA's: compilation is faster, and execution is slower.
    os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    jax.config.update("jax_disable_most_optimizations", os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] == "1")
else:
    # Oracles are compared at full precision, which an accelerator does not use by default.
    jax.config.update("jax_default_matmul_precision", "highest")


@pytest.fixture(autouse=True)
def enable_optimizations(request):
    """Compile with LLVM's optimizations in tests that are marked `optimized` or that train on MNIST."""
    previous = jax.config.read("jax_disable_most_optimizations")
    if request.node.get_closest_marker("optimized") or any("mnist" in name for name in request.fixturenames):
        request.getfixturevalue("monkeypatch").setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "0")
        jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", previous)


def get_data_path(variable_name):
    if not os.environ.get(variable_name):
        pytest.skip(f"{variable_name} is not set")
    return Path(os.environ[variable_name])


@pytest.fixture(scope="session")
def mnist_directory():
    return get_data_path("JAXNN_MNIST")


@pytest.fixture(scope="session")
def credit_file():
    return get_data_path("JAXNN_CREDIT")


@pytest.fixture
def compilations():
    """A list that grows by one name for each program that JAX lowers for compilation."""
    names = []

    def record_lowering(event, seconds, **details):
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(record_lowering)
    yield names
    jax.monitoring.unregister_event_duration_listener(record_lowering)
