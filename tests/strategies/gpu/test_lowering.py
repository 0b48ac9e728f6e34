"""What a GPU or TPU would run is lowered for it here, with no such device."""

import re
from dataclasses import replace

import jax
import pytest

from jaxnn import init, sweep
from jaxnn.fitting import host_loop
from jaxnn.strategies.gpu import selection
from jaxnn.sweeps.execution import chunks, trainer
from tests.strategies.gpu.workloads import build_epoch, create_data, create_stack, describe_stack
from tests.support.reference import KEY

SIZES, ACTIVATIONS = (144, 6, 3), ("sigmoid", "sigmoid")


class StopSweep(Exception):
    """Ends a sweep before it runs its program."""


def lower_for_platform(traced, platform):
    lowered = traced.lower(lowering_platforms=("cuda" if platform == "gpu" else platform,))
    return lowered.as_text(debug_info=True)


def lower_default_epoch(platform, member_count, group_count, **settings):
    members, data = (
        create_stack(SIZES, ACTIVATIONS, member_count, group_count, **settings),
        create_data(SIZES, 30),
    )
    traced = build_epoch(None, members, data, group_count, platform).trace(members, data)
    return lower_for_platform(traced, platform)


def find_strategy_names(text):
    return set(re.findall(r"/strategy_(\w+)", text))


@pytest.mark.parametrize(
    ("platform", "member_count", "settings", "expected"),
    [
        ("gpu", 4, {}, "blocked_stack"),
        ("gpu", 2, {}, "reference"),
        ("gpu", 4, {"optimizer": "lion"}, "reference"),
        ("tpu", 4, {}, "reference"),
    ],
)
def test_sweep_epoch_lowers_for_accelerator_without_cpu_code(
    monkeypatch, platform, member_count, settings, expected
):
    monkeypatch.setattr(selection, "MIN_BLOCKED_PARAMETERS", 5000)
    text = lower_default_epoch(platform, member_count, 2, **settings)
    assert find_strategy_names(text) == {expected}
    assert not re.search(r"stablehlo\.(custom_call|optimization_barrier)", text)


@pytest.mark.parametrize(
    ("platform", "options", "expected"),
    [
        ("gpu", {"patience": 2}, "blocked_stack"),
        ("gpu", {"folds": 3, "optimizer": "adam", "dropout": 0.1}, "reference"),
        ("tpu", {"folds": 3, "train_size": 10, "bfloat16": True}, "reference"),
    ],
)
def test_whole_sweep_program_lowers_for_accelerator_without_cpu_code(
    monkeypatch, platform, options, expected
):
    def raise_lowered_text(members, data, validation, group_size):
        run_call, _ = host_loop._plan_calls(members, data, group_size, None)
        raise StopSweep(lower_for_platform(run_call.trace(members, data, validation, 0), platform))

    monkeypatch.setattr(selection, "MIN_BLOCKED_PARAMETERS", 5000)
    monkeypatch.setattr(trainer, "compile_epochs", raise_lowered_text)
    monkeypatch.setattr(trainer.ChunkTrainer, "prepare_stack", lambda *_: None)
    for module in (chunks, host_loop):
        monkeypatch.setattr(module, "get_platform", lambda *_: platform)
    data = create_data(SIZES, 30)[:2]
    with pytest.raises(StopSweep) as stop:
        sweep(KEY, data, hidden=6, seeds=32, validation=None if "folds" in options else data, **options)
    assert find_strategy_names(str(stop.value)) == {expected}
    assert "stablehlo.custom_call" not in str(stop.value)


def test_get_compiler_options_returns_options_that_xla_accepts():
    options = selection.get_compiler_options(
        describe_stack(create_stack(SIZES, ACTIVATIONS), create_data(SIZES, 30))
    )
    assert options["xla_gpu_autotune_level"] == 0
    assert jax.jit(lambda x: x + 1, compiler_options=options)(1) == 2


@pytest.mark.parametrize(("platform", "member_count"), [("gpu", 4), ("gpu", 2), ("tpu", 4)])
@pytest.mark.parametrize(("precision", "expected"), [(None, "DEFAULT"), ("highest", "HIGHEST")])
def test_every_product_lowers_at_requested_precision(
    monkeypatch, platform, member_count, precision, expected
):
    monkeypatch.setattr(selection, "MIN_BLOCKED_PARAMETERS", 5000)
    with jax.default_matmul_precision(precision):
        text = lower_default_epoch(platform, member_count, 2)
    assert set(re.findall(r"dot_general.*precision = \[(\w+), (\w+)\]", text)) == {(expected, expected)}


@pytest.mark.parametrize(
    ("sizes", "member_count", "batch_size", "expected"),
    [
        ((784, 30, 10), 8, 10, "reference"),
        ((784, 30, 10), 128, 10, "blocked_stack"),
        ((784, 100, 10), 32, 16, "blocked_stack"),
        ((16, 32, 10), 512, 32, "reference"),
        ((784, 128, 10), 8, 100, "reference"),
        ((128, 512, 512, 10), 32, 32, "reference"),
    ],
)
def test_select_strategy_blocks_only_many_wide_first_layers(sizes, member_count, batch_size, expected):
    workload = describe_stack(
        create_stack(SIZES, ACTIVATIONS, batch_size=batch_size), create_data(SIZES, 100)
    )
    net = jax.eval_shape(lambda: init(KEY, sizes))
    workload = replace(workload, network=net, member_count=member_count, group_count=8)
    assert selection.select_strategy(workload).name == expected
