"""A kernel is compiled on another thread, which must not tie its calls to the interpreter's lifetime."""

import subprocess
import sys

import jax
import pytest

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the kernel runs on a CPU")

PROGRAM = """
import threading
import jax, numpy as np
from jaxnn.strategies.cpu.kernel.runtime import call_kernel

def emit_counting(builder, count, total, _):
    for _ in builder.iterate(0, count):
        total.store(builder.apply("add {T} {0}, 1", total.load(is_volatile=True)))

def add_count(count):
    return jax.jit(lambda total: call_kernel(emit_counting, count, np.dtype("float32"), total, ()))

def run_after_main_thread():
    threading.main_thread().join()
    zeros = np.zeros(10_000, np.int32)  # JAX would not queue a call on a small array
    print(add_count(7)(zeros)[0])
    add_count(1)(add_count(2 * 10**9)(zeros))  # the last kernel's first call is still queued at exit

threading.Thread(target=run_after_main_thread).start()
"""


def test_kernel_compiles_after_main_thread_ends_and_may_be_queued_at_exit():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "7\n"), result.stderr
