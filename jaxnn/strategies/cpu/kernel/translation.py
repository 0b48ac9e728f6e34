"""Translating a JAX function into expressions, so that a kernel restates no activation, cost or optimizer."""

from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from jaxnn._utils.tracing import is_traced
from jaxnn.strategies.cpu.kernel import elementary
from jaxnn.strategies.cpu.kernel.builder import LLVM_TYPES, create_literal
from jaxnn.strategies.cpu.kernel.expressions import Expression, create_expression, is_literal


class TranslationError(Exception):
    """A function uses a primitive, a dtype or a captured array that has no translation."""


_BINARY = " {T} {0}, {1}"
_SELECT = {"select_n": "select {B} {0}, {T} {2}, {T} {1}"}
_FLOAT_TEMPLATES = {
    **{name: f"f{name} contract{_BINARY}" for name in ("add", "sub", "mul")},
    **{name: f"fcmp o{name}{_BINARY}" for name in ("eq", "lt", "le", "gt", "ge")},
    "ne": f"fcmp une{_BINARY}",
    "div": f"fdiv{_BINARY}",
    "neg": "fneg contract {T} {0}",
    "abs": "call {T} @llvm.fabs({T} {0})",
    "sqrt": "call {T} @llvm.sqrt({T} {0})",
    "cos": "call {T} @llvm.cos({T} {0})",
    "floor": "call {T} @llvm.floor({T} {0})",
    "round": "call {T} @llvm.roundeven({T} {0})",
    "pow": "call {T} @llvm.pow({T} {0}, {T} {1})",
    "max": "call {T} @llvm.maximum({T} {0}, {T} {1})",
    "min": "call {T} @llvm.minimum({T} {0}, {T} {1})",
    "bitcast_convert_type": "bitcast {T} {0} to {R}",
    **_SELECT,
}
_INTEGER_TEMPLATES = {
    **{name: name + _BINARY for name in ("add", "sub", "mul", "and", "or")},
    **{name: f"icmp {name}{_BINARY}" for name in ("eq", "ne")},
    **{name: f"icmp s{name}{_BINARY}" for name in ("lt", "le", "gt", "ge")},
    "max": "call {T} @llvm.smax({T} {0}, {T} {1})",
    "min": "call {T} @llvm.smin({T} {0}, {T} {1})",
    "shift_left": f"shl{_BINARY}",
    "shift_right_arithmetic": f"ashr{_BINARY}",
    "bitcast_convert_type": "bitcast {T} {0} to {R}",
    **_SELECT,
}
_TEMPLATES = {
    "float": _FLOAT_TEMPLATES,
    "double": _FLOAT_TEMPLATES,
    "i32": _INTEGER_TEMPLATES,
    "i64": _INTEGER_TEMPLATES,
    "i1": {name: _INTEGER_TEMPLATES[name] for name in ("and", "or", "eq", "ne", "select_n")},
}
_CONVERSIONS = {
    **{(source, target): "sitofp" for source in ("i32", "i64") for target in ("float", "double")},
    **{("i1", target): "uitofp" for target in ("float", "double")},
    **{("i1", target): "zext" for target in ("i32", "i64")},
    ("i32", "i64"): "sext",
    ("i64", "i32"): "trunc",
    ("float", "double"): "fpext",
    ("double", "float"): "fptrunc",
}
_DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "exp": elementary.compute_exp,
    "expm1": elementary.compute_expm1,
    "log": elementary.compute_log,
    "log1p": elementary.compute_log1p,
    "logistic": elementary.compute_logistic,
    "tanh": elementary.compute_tanh,
    "add_any": jnp.add,
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "rsqrt": lambda x: 1 / jnp.sqrt(x),
    "sign": lambda x: jnp.where(x > 0, 1, jnp.where(x < 0, -1, x)),
    "shared_div": lambda x, y: x * (1 / y),  # one reciprocal serves every entry of `x`
    "max_constant": lambda x, y: jnp.where(x < y, y, x),  # one instruction, as only `x` can be NaN
    "min_constant": lambda x, y: jnp.where(x > y, y, x),
}
_SUBROUTINE_PARAMETERS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}
_REDUCTIONS = {"reduce_sum": "add", "reduce_max": "max", "reduce_or": "or"}


def translate_function(
    function: Callable[..., Any], shapes: Any, inputs: Any, is_unrolled: bool = False
) -> Any:
    """Trace `function(*shapes)`, and evaluate it on `inputs`, a pytree of expressions with the same structure.

    If `is_unrolled`, an array is a NumPy array of expressions. Otherwise one expression stands for every entry of
    an array, so only elementwise primitives have a translation.
    """
    jaxpr, results = jax.make_jaxpr(function, return_shape=True)(*shapes)
    outputs = _evaluate_jaxpr(jaxpr, is_unrolled, *jax.tree.leaves(inputs))
    return jax.tree.unflatten(jax.tree.structure(results), [np.asarray(output)[()] for output in outputs])


def create_inputs(shapes: Any) -> Any:
    """Replace each leaf of a pytree by a distinct input of its dtype."""
    leaves, structure = jax.tree.flatten(shapes)
    inputs = [create_expression(index, _get_element_type(leaf.dtype)) for index, leaf in enumerate(leaves)]
    return jax.tree.unflatten(structure, inputs)


def _get_element_type(dtype: Any) -> str:
    """Return the name that LLVM has for a dtype."""
    if str(dtype) not in LLVM_TYPES:
        raise TranslationError(f"dtype {dtype}")
    return LLVM_TYPES[str(dtype)]


def _evaluate_jaxpr(closed: Any, is_unrolled: bool, *arguments: Any) -> list[Any]:
    jaxpr = closed.jaxpr
    values = dict(
        zip(
            [*jaxpr.constvars, *jaxpr.invars],
            [*map(_create_constant, closed.consts), *arguments],
            strict=True,
        )
    )

    def get_value(variable: Any) -> Any:
        if not isinstance(variable, Literal):
            return values[variable]
        aval: Any = variable.aval
        return _create_constant(np.asarray(variable.val, aval.dtype))

    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, [get_value(variable) for variable in equation.invars]
        if name in _SUBROUTINE_PARAMETERS:
            results = _evaluate_jaxpr(equation.params[_SUBROUTINE_PARAMETERS[name]], is_unrolled, *operands)
        elif is_unrolled:
            results = [_evaluate_unrolled(equation, *map(np.asarray, operands))]
        else:
            results = [_evaluate_elementwise(equation, *operands)]
        values.update(zip(equation.outvars, results, strict=True))
    return [get_value(variable) for variable in jaxpr.outvars]


def _evaluate_unrolled(equation: Any, *operands: np.ndarray) -> Any:
    """Evaluate a primitive on vectors and scalars."""
    name, result = equation.primitive.name, equation.outvars[0].aval
    if name in ("broadcast_in_dim", "reshape", "squeeze"):
        return np.resize(operands[0], result.shape)
    if name == "iota":
        return np.array([_create_constant(index) for index in np.arange(result.size, dtype=result.dtype)])
    if name in _REDUCTIONS:
        entries = operands[0].flat if equation.params["axes"] else [operands[0]]
        return reduce(partial(_apply_template, _REDUCTIONS[name]), entries)
    if name == "argmax":
        largest, index = operands[0][0], _create_constant(result.dtype.type(0))
        for position, entry in enumerate(operands[0][1:], start=1):
            is_larger = _apply_template("gt", entry, largest, element="i1")
            largest = _apply_template("select_n", is_larger, largest, entry)
            index = _apply_template(
                "select_n", is_larger, index, _create_constant(result.dtype.type(position))
            )
        return index
    return np.frompyfunc(partial(_evaluate_elementwise, equation), len(operands), 1)(*operands)


def _evaluate_elementwise(equation: Any, *operands: Expression) -> Expression:
    name, parameters = equation.primitive.name, equation.params
    if not operands or len(equation.outvars) != 1:
        raise TranslationError(f"primitive {name}")
    result = equation.outvars[0].aval
    element, is_float = _get_element_type(result.dtype), jnp.issubdtype(result.dtype, jnp.floating)
    match name:
        case "stop_gradient" | "copy":
            return operands[0]
        case "broadcast_in_dim" if not equation.invars[0].aval.shape:
            return operands[0]
        case "convert_element_type":
            return _convert_expression(operands[0], element)
        case "integer_pow" if parameters["y"] > 0:
            return reduce(partial(_apply_template, "mul"), operands * parameters["y"])
        case "pow":
            operands = operands[0], _convert_expression(operands[1], element)
        case "round" if parameters["rounding_method"] != jax.lax.RoundingMethod.TO_NEAREST_EVEN:
            raise TranslationError("rounding away from zero")
        case "div" if is_float and equation.invars[1].aval.size < result.size:
            name = "shared_div"
        case "max" | "min" if is_float and any(map(is_literal, operands)):
            name, operands = f"{name}_constant", tuple(sorted(operands, key=is_literal))
    if name in _DECOMPOSITIONS and (is_float or name == "sign"):
        return _evaluate_jaxpr(_trace_decomposition(name, result.dtype, len(operands)), False, *operands)[0]
    return _apply_template(name, *operands, element=element)


def _convert_expression(operand: Expression, element: str) -> Expression:
    if operand.element == element:
        return operand
    if (operand.element, element) not in _CONVERSIONS:
        raise TranslationError(f"conversion from {operand.element} to {element}")
    return create_expression(_CONVERSIONS[operand.element, element] + " {T} {0} to {R}", element, operand)


def _apply_template(name: str, *operands: Expression, element: str | None = None) -> Expression:
    source = operands[-1].element
    if name not in _TEMPLATES[source] or (
        name == "select_n" and (operands[0].element, len(operands)) != ("i1", 3)
    ):
        raise TranslationError(f"primitive {name} of {source}")
    return create_expression(_TEMPLATES[source][name], element or source, *operands)


def _create_constant(number: Any) -> Expression:
    if is_traced(number) or np.ndim(number):
        raise TranslationError("a captured array")
    element = _get_element_type(number.dtype)
    return create_expression(create_literal(np.asarray(number).item(), element), element)


@cache
def _trace_decomposition(name: str, dtype: np.dtype, operand_count: int) -> Any:
    return jax.make_jaxpr(_DECOMPOSITIONS[name])(*[jax.ShapeDtypeStruct((), dtype)] * operand_count)
