import jax
import pytest

from jaxnn import Committee, InputError, apply, backprop, cross_entropy, init, quadratic
from tests.support.reference import (
    KEY,
    X,
    Y,
    make_network,
)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: init(0, (4, 3)), "random key"),
        (lambda: init(jax.random.split(KEY), (4, 3)), "one random key"),
        (lambda: init(KEY, 4), "two or more"),
        (lambda: init(KEY, (4, 0, 3)), "positive integers"),
        (lambda: init(KEY, (4, 2.5, 3)), "positive integers"),
        (lambda: init(KEY, (4, (6, 6), 3)), "positive integers"),
        (lambda: make_network(weights="he"), "Choose from scaled, zero_output, normal"),
        (lambda: make_network(activation="swish2"), "Choose from sigmoid"),
        (lambda: make_network(activation=["relu"]), "Unknown activation"),
        (lambda: make_network(init_scale=-1), "init_scale must be"),
        (lambda: init(KEY, (4, 1), output="softmax"), "always 1"),
        (lambda: apply(make_network(), X.T), r"rows of 4 inputs.*\(4, 23\)"),
        (lambda: quadratic(make_network(), X, Y + 1), "Label 3 is out of range"),
        (lambda: quadratic(make_network(), X, Y - 1), "Label -1 is out of range"),
        (lambda: quadratic(make_network(), X, Y * 1.0), "do not match outputs"),
        (lambda: quadratic(make_network(), X, Y[:, None]), "do not match outputs"),
        (lambda: cross_entropy(make_network(output="linear"), X, Y), "needs sigmoid"),
        (lambda: cross_entropy(Committee((make_network(),)), X, Y), "no logits"),
        (lambda: backprop(make_network(activation="relu"), X, Y), "use jax.grad"),
    ],
)
def test_core_raises_input_error_for_invalid_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
