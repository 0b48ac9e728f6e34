"""The modern recipe for tables and arrays, from the row count and the noise in the targets.

Noisy targets need strong weight decay, and exact ones need almost none. Early stopping could tell the two
apart, but a small table has too few rows to spare for it. docs/recipes.md gives the rule and its results.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from jaxnn.recipes.config import RecipeConfig

_MIN_STEPS = 1500
# A higher estimate may only mean interactions that a kernel cannot model, and strong decay would hide them.
_MAX_NOISE_FRACTION = 0.6
_NOISE_SAMPLE_SIZE = 512
_RIDGE_PENALTIES = np.logspace(-6, 2, 9)
# The Gaussian and the Laplacian kernel, as functions of the squared distance.
_KERNELS = (lambda squares: np.exp(-squares / 8), lambda squares: np.exp(-np.sqrt(squares)))


def configure_table(row_count: int, class_count: int | None, noise_fraction: float) -> RecipeConfig:
    """Choose the layer sizes, learning rate, epochs and weight decay. `class_count` is None for regression."""
    max_batch_size = get_max_batch_size(row_count)
    batch_count = math.ceil(row_count / max_batch_size)
    epochs = max(math.ceil(_MIN_STEPS / batch_count), round(min(32 * (20_000 / row_count) ** 0.3, 50)), 3)
    # A prior's weight is 1 / row_count. It levels off near 150 rows, where more decay would zero the network.
    prior_weight = 47 * max_batch_size * row_count / (row_count**2 + 150**2)
    if class_count:
        prior_weight *= 2 / class_count
    base_decay = 0.25 * min(1, 2500 / (epochs * batch_count))
    weight_decay = base_decay + prior_weight * min(noise_fraction, _MAX_NOISE_FRACTION)
    return RecipeConfig(
        hidden=(128, 128) if row_count < 50_000 else (256, 128, 64),
        learning_rate=0.015,
        # Batches are of nearly equal size, since a last batch of a few rows would count as a full one.
        batch_size=math.ceil(row_count / batch_count),
        epochs=epochs,
        # Two significant digits are rarely changed by another machine's rounding errors.
        weight_decay=float(f"{weight_decay:.2g}"),
        # A large ε keeps Adam from amplifying the small gradients that only memorize rows.
        options={"eps": 1e-3},
    )


def get_max_batch_size(row_count: int) -> int:
    """Return the upper bound on the batch size for `row_count` training rows."""
    return 64 if row_count < 6_000 else 256 if row_count < 200_000 else 512


def estimate_noise(x: np.ndarray, y: np.ndarray) -> float:
    """Estimate the fraction of the variance of `y` that kernel ridge regression cannot predict, on a sample.

    With A = (K + λI)⁻¹, the leave-one-out residual of row i is (A y)ᵢ / Aᵢᵢ, so nothing is fitted twice.

    >>> x, other = np.random.default_rng(0).normal(size=(2, 200, 1))
    >>> round(estimate_noise(x, np.sin(x)), 1), round(estimate_noise(x, other), 1)
    (0.0, 1.0)
    """
    sample = np.random.RandomState(0).permutation(len(x))[:_NOISE_SAMPLE_SIZE]
    x, y = x[sample], y[sample]
    y = y if y.ndim == 2 else y[:, None] == np.unique(y)
    x, y = (array - array.mean(axis=0, dtype=np.float64) for array in (x, y))
    if not (x.any() and y.any()):
        return 1.0
    # BLAS's threads gain nothing on so small a matrix, and on a loaded machine they contend.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(len(_KERNELS)) as pool:
        gram = x @ x.T
        squared_norms = np.diag(gram)
        squared_distances = (
            np.maximum(squared_norms[:, None] + squared_norms - 2 * gram, 0) / squared_norms.mean()
        )
        error = min(pool.map(lambda kernel: _compute_ridge_error(kernel(squared_distances), y), _KERNELS))
    return min(float(error / np.mean(y**2)), 1.0)


def _compute_ridge_error(kernel_matrix: np.ndarray, y: np.ndarray) -> float:
    """Return the mean squared leave-one-out residual, at the best of `_RIDGE_PENALTIES`."""
    eigenvalues, eigenvectors = np.linalg.eigh(kernel_matrix)
    projected, squares = eigenvectors.T @ y, eigenvectors**2
    return min(
        np.mean((eigenvectors @ (inverse[:, None] * projected) / (squares @ inverse)[:, None]) ** 2)
        for inverse in 1 / (np.maximum(eigenvalues, 0) + _RIDGE_PENALTIES[:, None])
    )
