"""A numeric embedding: a learned function of each numeric input, before the first layer.

A layer responds smoothly to a number, but a table's targets often change abruptly with one. The embedding is a
weighted sum of ramps, which learn thresholds, and of waves, which learn local effects (Gorishniy, Rubachev and
Babenko, 2022).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn._utils.arrays import to_numeric_array
from jaxnn.core.validation import check_integer
from jaxnn.errors import InputError

CLIP_LIMIT = 3.0
"""A wave's input is squashed to within this many standard deviations, so that it levels off beyond the data."""

WAVE_FREQUENCIES, WAVE_PHASES = np.repeat([0.2, 0.4, 0.8, 1.6], 2), np.tile([0, 0.25], 4)
"""Each wave's cycles for one unit of the clipped input, and its phase in cycles."""

WAVE_COUNT = len(WAVE_FREQUENCIES)

_QUANTILE_SAMPLE_SIZE = 20_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Embedding:
    """The parameters of a numeric embedding, as a pytree.

    Attributes:
        edges: The bin edges of each embedded column, in increasing order. They are not trained.
        weights: For each embedded column, the weight of each bin's ramp and then of each wave in its features.
        scale: A factor on each output: first the columns' features, then every input.
        columns: The indices of the embedded inputs; static under `jit`.
    """

    edges: Float[Array, "columns bins+1"]
    weights: Float[Array, "columns bins+waves features"]
    scale: Float[Array, " outputs"]
    columns: tuple[int, ...] = field(metadata={"static": True})

    @property
    def output_size(self) -> int:
        """The number of inputs of the first layer."""
        return self.scale.shape[-1]

    @property
    def input_size(self) -> int:
        """The number of inputs."""
        return self.output_size - len(self.columns) * self.weights.shape[-1]

    def __repr__(self) -> str:
        return f"Embedding({' × '.join(map(str, np.shape(self.weights)))})"


def create_embedding(
    x: Any, bin_count: int = 16, feature_count: int = 3, excluded: Sequence[int] = ()
) -> Embedding:
    """Create an embedding of the columns of `x` that have more than two values, with bins at their quantiles.

    >>> embedding = create_embedding([[0, 1.5], [1, 2.5], [0, 7.0]], bin_count=2)
    >>> embedding.columns, embedding.edges.tolist()
    ((1,), [[1.5, 2.5, 7.0]])

    Args:
        x: Rows of standardized training inputs.
        bin_count: The number of bins of each column.
        feature_count: The number of features that each column adds to the inputs. With 0, inputs are only scaled.
        excluded: The indices of columns not to embed, such as one whose trend should be extrapolated.

    Returns:
        An embedding for `init` or `sweep`. Its features are zero until it is trained.

    Raises:
        InputError: If `x` is not rows of finite numbers, or a count is too low.
    """
    check_integer("bin_count", bin_count, 1)
    check_integer("feature_count", feature_count, 0)
    x = np.asarray(to_numeric_array(x, "x"))
    if x.ndim != 2 or not x.size:
        raise InputError(f"x must be one or more flat rows, not of shape {x.shape}.")
    if len(x) > _QUANTILE_SAMPLE_SIZE:
        x = x[np.random.RandomState(0).randint(len(x), size=_QUANTILE_SAMPLE_SIZE)]
    if not np.isfinite(x).all():
        raise InputError("x holds NaN or infinity. Impute it or drop the row.")
    columns = np.setdiff1d(find_numeric_columns(x), excluded) if feature_count else np.empty(0, int)
    ranks = np.linspace(0, len(x) - 1, bin_count + 1).round().astype(int)
    edges = np.sort(x[:, columns].T)[:, ranks]
    weights = np.zeros((len(columns), bin_count + WAVE_COUNT, feature_count))
    scale = np.ones(len(columns) * feature_count + x.shape[1])
    embedding = Embedding(edges, weights, scale, tuple(columns.tolist()))
    return jax.tree.map(lambda leaf: leaf.astype(jax.dtypes.canonicalize_dtype(float)), embedding)


def find_numeric_columns(x: np.ndarray) -> np.ndarray:
    """Return the indices of the columns that have more than two values."""
    return np.flatnonzero(((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0))


def check_embedding(embedding: Any, input_size: int | None = None) -> None:
    """Raise `InputError` unless `embedding` is None, or an `Embedding` of `input_size` inputs."""
    if not isinstance(embedding, Embedding | None):
        raise InputError(f"embedding must come from create_embedding, not be {type(embedding).__name__}.")
    if embedding and input_size not in (None, embedding.input_size):
        raise InputError(f"embedding was created for {embedding.input_size} inputs, not {input_size}.")


def embed_inputs(embedding: Embedding, x: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
    """Concatenate the embedded columns' features with the inputs, and scale each."""
    rows, edges = x.reshape(-1, x.shape[-1]), jax.lax.stop_gradient(embedding.edges)[..., None]
    # Rows are the last axis, along which a CPU vectorizes.
    values = rows.T[np.array(embedding.columns, int), None]
    frequencies, phases = (each.astype(x.dtype)[None, :, None] for each in (WAVE_FREQUENCIES, WAVE_PHASES))
    ramps = compute_ramp(values, edges[:, :-1], edges[:, 1:])
    waves = compute_wave(values, frequencies, phases)
    features = jax.lax.collapse(embedding.weights.mT @ jnp.concatenate([ramps, waves], axis=1), 0, 2).T
    outputs = jnp.hstack([features, rows]) * embedding.scale[None]
    return outputs.reshape(*x.shape[:-1], embedding.output_size)


def compute_ramp(x: Array, lower: Array, upper: Array) -> Array:
    """Rise from −½ to ½ across a bin. The result is 0 for a bin of no width."""
    width = upper - lower
    slope = jnp.where(width > 0, 1 / jnp.where(width > 0, width, 1), 0)
    return jnp.clip((x - (lower + width / 2)) * slope, -0.5, 0.5)


def compute_wave(x: Array, frequency: Array, phase: Array) -> Array:
    """Approximate 2 sin(2π (`frequency` x + `phase`)) of the clipped `x` by parabolas, which are much faster."""
    cycles = clip_smoothly(x) * frequency + phase
    offset = cycles - jnp.round(cycles)
    return 16 * offset * (1 - 2 * jnp.abs(offset))


def clip_smoothly(x: Array) -> Array:
    """Compute x / √(1 + (x / `CLIP_LIMIT`)²), which is close to x near 0."""
    return x * jax.lax.rsqrt(1 + jnp.square(x / CLIP_LIMIT))
