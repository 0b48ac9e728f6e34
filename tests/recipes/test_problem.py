import numpy as np
import pytest

import jaxnn
from jaxnn import InputError
from jaxnn.recipes.problem import encode_class_weight


def test_encode_class_weight_maps_labels_to_indices_and_refuses_misspelling():
    problem = jaxnn.prepare((np.arange(20.0)[:, None], ["no", "yes"] * 10))
    assert encode_class_weight(problem, {"yes": 3}) == {1: 3}
    assert encode_class_weight(problem, {"yes": 3, "maybe": 2, "no": 1}) == {1: 3, 0: 1}
    with pytest.raises(InputError, match="no class 'yse'"):
        encode_class_weight(problem, {"yse": 3})
