import jax.numpy as jnp
import numpy as np
import pytest

from jaxnn.strategies.cpu.tiling import map_tiles


@pytest.mark.parametrize(
    ("length", "max_size", "expected_size"), [(5, 8, 5), (7, 3, 3), (3, 0, 1), (33, 32, 17)]
)
def test_map_tiles_returns_each_entry_once_in_order(length, max_size, expected_size):
    values = jnp.arange(2 * length).reshape(length, 2)
    tile_sizes = set()

    def negate_tile(tile):
        tile_sizes.add(len(tile))
        return -tile

    np.testing.assert_array_equal(map_tiles(negate_tile, values, max_size), -values)
    assert tile_sizes == {expected_size}
