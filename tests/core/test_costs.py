import jax
import numpy as np
import pytest
from scipy.special import expit, log_expit, softmax
from sklearn import metrics as sklearn_metrics

import jaxnn
from jaxnn import cross_entropy, quadratic
from tests.support.reference import (
    X,
    Y,
    flatten_leaves,
    make_identity_network,
)


def test_quadratic_sums_outputs_and_averages_rows():
    x = np.array([[1.0, 2.0], [0.0, 3.0]])
    assert (
        quadratic(make_identity_network(2), x, [0, 1])
        == quadratic(make_identity_network(2), x, np.eye(2))
        == (4 + 4) / 4
    )
    assert quadratic(make_identity_network(2), x, [0, 0], weights=[2, 0]) == 2


def test_quadratic_with_flat_targets_does_not_broadcast():
    x = np.array([[1.0], [2.0], [4.0]])
    assert quadratic(make_identity_network(1), x, x[:, 0]) == 0
    assert jaxnn.r2(make_identity_network(1), x, [1, 2, 4]) == 1


def test_cross_entropy_equals_log_loss():
    assert cross_entropy(make_identity_network(4, "softmax"), X, Y) == pytest.approx(
        sklearn_metrics.log_loss(Y, softmax(X, axis=1), labels=range(4)), rel=1e-5
    )
    each = [sklearn_metrics.log_loss(column == Y, expit(X[:, column]), labels=[0, 1]) for column in range(4)]
    assert cross_entropy(make_identity_network(4, "sigmoid"), X, Y) == pytest.approx(sum(each), rel=1e-5)


@pytest.mark.parametrize("target", [0.0, 0.25, 1.0])
def test_sigmoid_cross_entropy_and_its_two_derivatives_equal_the_closed_forms(target):
    z = np.array([-60, -20, -1, -1e-6, -0.0, 0, 1e-6, 1, 20, 60])

    def compute_cost(logit):
        return cross_entropy(make_identity_network(1, "sigmoid"), logit[None], np.array([target]))

    functions = compute_cost, jax.grad(compute_cost), jax.hessian(compute_cost)
    expected = (
        -target * log_expit(z) - (1 - target) * log_expit(-z),
        (1 - target) * expit(z) - target * expit(-z),
        expit(z) * expit(-z),
    )
    actual = jax.jit(jax.vmap(lambda logit: [function(logit) for function in functions]))(z)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("cost", "output", "expected"),
    [(quadratic, "sigmoid", 1), (cross_entropy, "sigmoid", 400), (cross_entropy, "softmax", 400)],
)
def test_cost_at_extreme_logits_has_finite_value_and_gradient(cost, output, expected):
    value, grads = jax.jit(jax.value_and_grad(cost))(
        make_identity_network(2, output), np.array([-200.0, 200.0]), 0
    )
    assert value == pytest.approx(expected)
    assert np.isfinite(flatten_leaves(grads)).all()
