"""JAX's tracing and lowering state. These interfaces are unstable, so they are used only here."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import jax
from jax.extend.core import Primitive, Var, get_opaque_trace_state, jaxpr_as_fun
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec

# JAX keeps these options for each thread, and a new thread does not inherit them.
_THREAD_LOCAL_OPTIONS: tuple[Any, ...] = (jax.enable_x64, jax.default_device, jax.default_matmul_precision)


def bind_jax_options[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Wrap `function` so that another thread runs it with the precision and the device of this one."""
    options = [(option, option.value) for option in _THREAD_LOCAL_OPTIONS]

    def call_with_options(*arguments: P.args, **keywords: P.kwargs) -> T:
        with ExitStack() as stack:
            for option, value in options:
                stack.enter_context(option(value))
            return function(*arguments, **keywords)

    return call_with_options


def is_traced(tree: Any) -> bool:
    """Whether any leaf is abstract, under `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_inside_transformation() -> bool:
    """Whether the caller runs under `jit`, `vmap` or `grad`, whose tracers may be captured in a closure."""
    trace_state = get_opaque_trace_state()
    with jax.core.eval_context():
        return trace_state != get_opaque_trace_state()


def depends_on_argument(function: Callable[[Any], Any], argument: Any) -> bool:
    """Whether any output of `function` is computed from its argument.

    >>> depends_on_argument(lambda x: 2 * x, 1.0), depends_on_argument(lambda x: (2 * x, 3.0)[1], 1.0)
    (True, False)
    """
    jaxpr = jax.make_jaxpr(function)(argument).jaxpr
    derived = set(jaxpr.invars)
    for equation in jaxpr.eqns:
        if any(isinstance(var, Var) and var in derived for var in equation.invars):
            derived.update(equation.outvars)
    return any(isinstance(var, Var) and var in derived for var in jaxpr.outvars)


def get_varying_axes(tree: Any) -> frozenset[Any]:
    """The mesh axes along which any leaf differs between the instances of an enclosing `shard_map`."""
    return frozenset().union(*(jax.typeof(leaf).mat.varying for leaf in jax.tree.leaves(tree)))


def unify_varying_axes[T](tree: T) -> T:
    """Mark every leaf as varying along the same `shard_map` axes, as the carry of a `scan` requires."""
    axes = get_varying_axes(tree)

    def cast_leaf(leaf: Any) -> Any:
        missing_axes = tuple(axes - get_varying_axes(leaf))
        return jax.lax.pcast(leaf, missing_axes, to="varying") if missing_axes else leaf

    return jax.tree.map(cast_leaf, tree) if axes else tree


def materialize_on_cpu[T](tree: T) -> T:
    """Keep XLA from fusing or moving operations across `tree` on a CPU."""
    return jax.lax.platform_dependent(tree, cpu=jax.lax.optimization_barrier, default=lambda same: same)


def replicate_shards[T](tree: T) -> T:
    """Replicate arrays that are sharded over a mesh, since a shuffled batch reads rows from every shard."""

    def replicate_leaf(leaf: Any) -> Any:
        sharding = jax.typeof(leaf).sharding if is_traced(leaf) else getattr(leaf, "sharding", None)
        if not isinstance(sharding, NamedSharding) or not any(sharding.spec.partitions):
            return leaf
        replicated = NamedSharding(sharding.mesh, PartitionSpec())
        return jax.reshard(leaf, replicated) if is_traced(leaf) else jax.device_put(leaf, replicated)

    return jax.tree.map(replicate_leaf, tree)


def get_platform(tree: Any = None) -> str:
    """The platform ("cpu", "gpu" or "tpu") on which a jitted function of these arrays runs."""
    arrays = (leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array) and not is_traced(leaf))
    device = next((next(iter(a.devices())) for a in arrays if a.committed), jax.default_device.value)
    return getattr(device, "platform", device) or jax.default_backend()


def call_with_portable_fallback(
    function: Callable[..., Any], fallback: Callable[..., Any], *arguments: Any
) -> Any:
    """Call `function`, or `fallback` in a program that is exported or is lowered for another device than a CPU.

    `function` may call machine code that exists only in this process. Neither may close over a traced value.
    """

    @jax.custom_batching.sequential_vmap
    def call_either(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        jaxpr, results = jax.make_jaxpr(function, return_shape=True)(*arguments)

        def call_fallback(*leaves: Any) -> list[Any]:
            return jax.tree.leaves(fallback(*jax.tree.unflatten(structure, leaves)))

        outputs = _LOCAL_CALL.bind(*leaves, jaxpr=jaxpr, fallback=call_fallback)
        return jax.tree.unflatten(jax.tree.structure(results), outputs)

    return call_either(*arguments)


def _lower_local_call(context: Any, *operands: Any, jaxpr: Any, fallback: Callable[..., Any]) -> Any:
    module = context.module_context
    is_local = tuple(module.platforms) == ("cpu",) and not module.lowering_parameters.for_export
    return mlir.lower_fun(jaxpr_as_fun(jaxpr) if is_local else fallback)(context, *operands)


_LOCAL_CALL = Primitive("local_call")
_LOCAL_CALL.multiple_results = True
_LOCAL_CALL.def_impl(lambda *operands, jaxpr, fallback: jaxpr_as_fun(jaxpr)(*operands))
_LOCAL_CALL.def_abstract_eval(lambda *operands, jaxpr, fallback: jaxpr.out_avals)
mlir.register_lowering(_LOCAL_CALL, _lower_local_call)
