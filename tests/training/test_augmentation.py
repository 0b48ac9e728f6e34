import jax
import numpy as np
import pytest
from scipy import ndimage

from jaxnn import Distortion, InputError
from jaxnn.training.augmentation import jitter, sample_affine_field, sample_elastic_field, warp_pictures
from tests.support.reference import KEY

SHAPE = (12, 20)
PICTURES = np.random.default_rng(0).random((6, *SHAPE), np.float32)
ROWS = PICTURES.reshape(6, -1)


@pytest.mark.parametrize("max_offset", [0.0, 2.0, 30.0])
def test_warp_pictures_equals_scipy_bilinear_resampling_with_zero_border(max_offset):
    field = np.random.default_rng(1).uniform(-max_offset, max_offset, (6, 2, *SHAPE)).astype(np.float32)
    expected = [
        ndimage.map_coordinates(picture, np.indices(SHAPE) + offsets, order=1, mode="grid-constant")
        for picture, offsets in zip(PICTURES, field, strict=True)
    ]
    np.testing.assert_allclose(jax.jit(warp_pictures)(PICTURES, field), expected, atol=1e-5)


@pytest.mark.parametrize(("shape", "alpha", "sigma"), [((28, 28), 34.0, 4.0), (SHAPE, 8.0, 1.5)])
def test_sample_elastic_field_matches_statistics_of_smoothed_noise(shape, alpha, sigma):
    field = np.asarray(jax.jit(lambda: sample_elastic_field(KEY, (1500, *shape), alpha, sigma))())
    noise = np.random.default_rng(0).uniform(-1, 1, field.shape)
    expected = alpha * ndimage.gaussian_filter(noise, (0, 0, sigma, sigma), mode="constant")
    np.testing.assert_allclose(field.std(axis=(0, 1)), expected.std(axis=(0, 1)), rtol=0.08)
    for axis in (2, 3):
        assert np.diff(field, axis=axis).std() == pytest.approx(np.diff(expected, axis=axis).std(), rel=0.03)
    assert abs(field.mean()) < 0.03 * field.std()
    assert abs(np.corrcoef(field[:, 0].ravel(), field[:, 1].ravel())[0, 1]) < 0.03


def test_sample_affine_field_rotates_and_stretches_up_to_limits():
    field = np.asarray(jax.jit(lambda: sample_affine_field(KEY, (500, 5, 7), rotation=15, scale=0.2))())
    offsets = np.indices((5, 7)) - np.reshape([2, 3], (2, 1, 1))
    matrices = np.stack([field[..., 3, 3], field[..., 2, 4]], axis=-1) + np.eye(2)
    np.testing.assert_allclose(np.einsum("pij,jhw->pihw", matrices, offsets), offsets + field, atol=1e-4)
    angles = np.degrees(np.arctan2(matrices[:, 1, 0], matrices[:, 1, 1]))
    assert [angles.min(), angles.max()] == pytest.approx([-15, 15], abs=0.5)
    stretches = np.linalg.norm(matrices, axis=2)
    assert [stretches.min(), stretches.max()] == pytest.approx([0.8, 1.2], abs=0.01)


def test_distortion_with_zero_parameters_is_identity():
    identity = Distortion(alpha=0, rotation=0, scale=0, shape=SHAPE)
    np.testing.assert_allclose(jax.jit(identity)(KEY, ROWS), ROWS, atol=1e-5)


def test_distortion_differs_for_each_row_and_key():
    distort, same = jax.jit(Distortion(shape=SHAPE)), ROWS[[0] * 6]
    first, again, other = (np.asarray(distort(jax.random.key(seed), same)) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert len(np.unique(np.concatenate([first, other, same]), axis=0)) == 13
    assert first.min() >= 0 and first.max() <= 1


@pytest.mark.parametrize("shape", [None, (12, 21), (4, 20, 3)])
def test_distortion_raises_input_error_for_mismatched_shape(shape):
    with pytest.raises(InputError, match="not grayscale pictures"):
        Distortion(shape=shape)(KEY, ROWS)


@pytest.mark.parametrize("given", [{"sigma": 0}, {"alpha": np.nan}, {"rotation": np.inf}, {"scale": 10}])
def test_distortion_raises_input_error_for_invalid_parameter(given):
    with pytest.raises(InputError, match=next(iter(given))):
        Distortion(shape=SHAPE, **given)(KEY, ROWS)


@pytest.mark.parametrize(("side", "dtype"), [(2, np.uint8), (7, np.float32)])
def test_jitter_translates_each_picture_by_one_of_nine_shifts(side, dtype):
    pictures = np.random.default_rng(0).uniform(1, 200, (200, side, side)).astype(dtype)
    translated = jax.jit(jitter)(KEY, pictures.reshape(200, -1))
    shifts = [(0, down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
    candidates = np.array([ndimage.shift(pictures, shift, order=0) for shift in shifts])
    matches = (candidates == np.asarray(translated).reshape(pictures.shape)).all(axis=(2, 3))
    assert translated.dtype == dtype
    np.testing.assert_array_equal(matches.sum(axis=0), 1)
    assert matches.sum(axis=1).min() >= 10
