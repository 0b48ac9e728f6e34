import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxnn import fit
from tests.support import reference
from tests.support.reference import DATA, KEY, X, Y, assert_close, flatten_leaves, make_network

SHARDED_PROGRAM = """
import jax
jax.config.update("jax_num_cpu_devices", 2)
import numpy as np
from jax.sharding import NamedSharding
from jaxnn import fit
from tests.support.reference import KEY, X, Y, assert_close, make_network, train_with_numpy
mesh, data = jax.make_mesh((2,), ("rows",)), (X[:22], Y[:22])
sharded, net = jax.device_put(data, NamedSharding(mesh, jax.P("rows"))), make_network()
def run_fit(data, **settings):
    return fit(KEY, net, data, validation=data, epochs=2, **settings)[0]
expected = train_with_numpy(net, *data, 3.0, 2)[0]
assert_close(run_fit(sharded), expected)
with jax.set_mesh(mesh):
    assert_close(run_fit(sharded), expected)
    assert_close(jax.jit(run_fit)(sharded), expected)
with jax.set_mesh(mesh):
    assert_close(fit(KEY, net, sharded, steps=6, strategy="batch_minor")[0], expected)
for settings in {}, {"validate_every": 2}:
    with jax.set_mesh(mesh):
        fit_shard = lambda data: run_fit(data, **settings).layers[1].bias[None]
        each = jax.jit(jax.shard_map(fit_shard, out_specs=jax.P("rows")))(sharded)
    assert_close(each, [train_with_numpy(net, X[r], Y[r], 3.0, 2)[0][1][1] for r in (slice(11), slice(11, 22))])
"""


def test_fit_under_jit_and_vmap_isolates_diverged_member():
    rates, nets = np.array([0.1, 1e9, 0.02]), [make_network(seed, output="linear") for seed in range(3)]
    stack = jax.tree.map(lambda *leaves: np.stack(leaves), *nets)

    def run(net, rate, data):
        return fit(KEY, net, data, learning_rate=rate, epochs=5)

    batched = jax.device_get(jax.jit(jax.vmap(run, (0, 0, None)))(stack, rates, DATA))
    assert (batched[1].diverged_at > 0).tolist() == [False, True, False]
    for index in range(3):
        member = jax.tree.map(lambda leaf, index=index: leaf[index], batched)
        np.testing.assert_allclose(
            flatten_leaves(member), flatten_leaves(run(nets[index], rates[index], DATA)), 1e-3, 1e-4
        )


def test_fit_gradient_equals_finite_differences():
    def compute_last_cost(rate):
        return fit(KEY, make_network(), DATA, learning_rate=rate, epochs=3)[1].cost[-1]

    above, below = (
        reference.train_with_numpy(make_network(), X, Y, 2 + offset, 3)[1][-1] for offset in (1e-5, -1e-5)
    )
    assert jax.jit(jax.grad(compute_last_cost))(2.0) == pytest.approx((above - below) / 2e-5, rel=1e-3)


def test_fit_gradient_by_sample_weights_is_finite_and_scale_free():
    def compute_last_cost(weights):
        return fit(KEY, make_network(output="linear"), (X, X[:, :3], weights), epochs=2)[1].cost[-1]

    weights = np.float32(Y + 1)
    gradients = np.asarray(jax.jit(jax.grad(compute_last_cost))(weights))
    assert np.abs(gradients).max() > 0.01 and gradients @ weights == pytest.approx(0, abs=1e-5)


def test_fit_accepts_tracer_in_built_optimizer():
    nets = jax.vmap(lambda rate: fit(KEY, make_network(), DATA, optimizer=optax.sgd(rate), epochs=2)[0])(
        jnp.ones(1)
    )
    assert_close(nets, reference.train_with_numpy(make_network(), X, Y, 1.0, 2)[0])


def test_fit_on_sharded_data_and_inside_shard_map_equals_numpy_loop():
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    command, root = [sys.executable, "-c", SHARDED_PROGRAM], Path(__file__).parents[2]
    process = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
