import jax
import pytest

from tests.strategies.gpu.workloads import create_data, create_stack, run_epoch
from tests.support.reference import assert_close


# An accelerator's default precision keeps 8 or 11 bits of each operand.
@pytest.mark.parametrize(
    ("precision", "tolerance", "accuracy_tolerance"), [(None, 1e-2, 5e-2), ("highest", 1e-4, 1e-4)]
)
def test_blocked_stack_over_several_blocks_and_groups_equals_reference(
    precision, tolerance, accuracy_tolerance
):
    settings = {"learning_rate": 0.3, "weight_decay": 0.2, "schedule": "one_cycle", "batch_size": 7}
    members, data = (
        create_stack((20, 6, 3), ("tanh", "softmax"), 3, 2, **settings),
        create_data((20, 6, 3), 101),
    )
    expected = run_epoch("reference", members, data, 2)
    with jax.default_matmul_precision(precision):
        network, _, metrics = run_epoch("blocked_stack", members, data, 2)
    assert_close((network, metrics.cost), (expected[0], expected[2].cost), tolerance)
    assert_close(metrics.accuracy, expected[2].accuracy, accuracy_tolerance)
