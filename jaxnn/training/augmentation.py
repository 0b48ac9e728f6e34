"""Data augmentation: random distortions of pictures, which give new examples in every epoch."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn._utils.tracing import materialize_on_cpu
from jaxnn.errors import InputError

DisplacementField = Float[Array, "pictures 2 height width"]
"""The vertical and horizontal offsets at which each pixel's new value is read."""


def sample_elastic_field(
    key: Array, shape: tuple[int, ...], alpha: float = 34.0, sigma: float = 4.0
) -> DisplacementField:
    """Sample noise from U(−1, 1) at each pixel, smoothed by a Gaussian of width σ and scaled by α.

    Smoothing leaves a Gaussian field with few modes, so those are drawn, in place of every pixel's noise.
    """

    def compute_modes(size: int) -> np.ndarray:
        distance = np.subtract.outer(np.arange(size), np.arange(size))
        gaussian = np.exp(-(distance**2) / (2 * sigma**2)) / (sigma * math.sqrt(2 * math.pi))
        eigenvalues, eigenvectors = np.linalg.eigh(gaussian)
        return (eigenvectors * eigenvalues)[:, eigenvalues > 0.01 * eigenvalues.max()].astype(np.float32)

    picture_count, height, width = shape
    y_modes, x_modes = compute_modes(height), compute_modes(width)
    noise = jax.random.normal(key, (picture_count, 2, y_modes.shape[1], x_modes.shape[1])) / math.sqrt(3)
    return jnp.einsum("pdij,hi,wj->pdhw", alpha * noise, y_modes, x_modes)


def sample_affine_field(
    key: Array, shape: tuple[int, ...], rotation: float = 10.0, scale: float = 0.1
) -> DisplacementField:
    """Sample a rotation about the center of up to `rotation` degrees, and a stretch of each axis by up to `scale`."""
    picture_count, height, width = shape
    angle, y_stretch, x_stretch = jax.random.uniform(key, (3, picture_count, 1, 1), minval=-1)
    cos, sin = jnp.cos(math.radians(rotation) * angle), jnp.sin(math.radians(rotation) * angle)
    y = (jnp.arange(height) - (height - 1) / 2).reshape(1, -1, 1)
    x = (jnp.arange(width) - (width - 1) / 2).reshape(1, 1, -1)
    source_y, source_x = (
        (1 + scale * y_stretch) * (cos * y - sin * x),
        (1 + scale * x_stretch) * (sin * y + cos * x),
    )
    return jnp.stack([source_y - y, source_x - x], axis=1)


def warp_pictures(
    pictures: Float[Array, "pictures height width"], field: DisplacementField
) -> Float[Array, "pictures height width"]:
    """Resample pictures bilinearly at displaced points; beyond the edge the value is 0."""
    _, height, width = pictures.shape
    # With a border of zeros and one index for each point, this is twice as fast as `map_coordinates`.
    padded, stride = jnp.pad(pictures, ((0, 0), (1, 2), (1, 2))).ravel(), width + 3
    picture, row, column = jnp.indices(pictures.shape, sparse=True)
    y, x = jnp.clip(row + 1 + field[:, 0], 0, height + 1), jnp.clip(column + 1 + field[:, 1], 0, width + 1)
    corner = (picture * (height + 3) + y.astype(int)) * stride + x.astype(int)
    y_fraction, x_fraction = y - jnp.floor(y), x - jnp.floor(x)

    def read_pixels(offset: int) -> Array:
        return padded.at[corner + offset].get(mode="clip", wrap_negative_indices=False)

    upper, lower = (
        (1 - x_fraction) * read_pixels(left) + x_fraction * read_pixels(left + 1) for left in (0, stride)
    )
    return ((1 - y_fraction) * upper + y_fraction * lower).astype(pictures.dtype)


@dataclass(frozen=True)
class Distortion:
    """A function of (key, rows of pixels) that distorts each row, elastically and then affinely.

    >>> Distortion(alpha=34, rotation=15)(jax.random.key(0), jnp.ones((5, 784))).shape
    (5, 784)

    Attributes:
        alpha: The scale of the elastic displacements.
        sigma: The width, in pixels, of the Gaussian that smooths them.
        rotation: The largest rotation, in degrees.
        scale: The largest relative stretch of each axis.
        shape: The pictures' height and width; by default they are square.
    """

    alpha: float = 24.0
    sigma: float = 4.0
    rotation: float = 10.0
    scale: float = 0.1
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for name, limit in {"alpha": math.inf, "sigma": math.inf, "rotation": 360, "scale": 1}.items():
            if not 0 <= (value := getattr(self, name)) < limit or (name, value) == ("sigma", 0):
                raise InputError(f"Distortion's {name} must lie between 0 and {limit}, not {value}.")

    def __call__(self, key: Array, x: Float[Array, "rows pixels"]) -> Float[Array, "rows pixels"]:
        pictures = _reshape_to_pictures(x, self.shape)
        elastic_key, affine_key = jax.random.split(key)
        field = sample_elastic_field(elastic_key, pictures.shape, self.alpha, self.sigma)
        field += sample_affine_field(affine_key, pictures.shape, self.rotation, self.scale)
        return warp_pictures(pictures, field).reshape(x.shape)


def jitter(key: Array, x: Float[Array, "rows pixels"]) -> Float[Array, "rows pixels"]:
    """Translate each picture by up to one pixel along each axis: a mild and cheap augmentation.

    Args:
        key: A random key.
        x: Square grayscale pictures, one in each row.

    Returns:
        The translated rows.

    Raises:
        InputError: If the row length is not a square number.
    """
    (picture_count, pixel_count), side = x.shape, _reshape_to_pictures(x, None).shape[1]
    # `randint` draws three times over.
    shifts = (jax.random.bits(key, (2 * picture_count,)) % 3).astype(jnp.int32).reshape(-1, 2) - 1
    # A CPU does not vectorize a gather of a fused operand.
    (down, right), x = materialize_on_cpu((shifts.T, x))
    # A translated picture is one slice of all the pixels in a row, less those from beyond its edges.
    margin = jnp.zeros(side + 1, x.dtype)
    pixels = materialize_on_cpu(jnp.concatenate([margin, x.ravel(), margin]))
    starts = len(margin) + jnp.arange(picture_count) * pixel_count + down * side + right
    translated = jax.vmap(
        lambda start: jax.lax.dynamic_slice_in_dim(pixels, start, pixel_count, allow_negative_indices=False)
    )(starts)
    row, column = np.divmod(np.arange(pixel_count, dtype=np.int32)[None], side)
    row, column = row + down[:, None], column + right[:, None]
    is_inside = (row >= 0) & (row < side) & (column >= 0) & (column < side)
    return jnp.where(is_inside, materialize_on_cpu(translated), jnp.zeros_like(x))


def _reshape_to_pictures(x: Array, shape: tuple[int, ...] | None) -> Array:
    shape = shape or (math.isqrt(x.shape[1]),) * 2
    if len(shape) != 2 or math.prod(shape) != x.shape[1]:
        raise InputError(
            f"Rows of {x.shape[1]} values are not grayscale pictures of shape {shape}. "
            "Pass Distortion(shape=(height, width))."
        )
    return x.reshape(len(x), *shape)
