"""Tables of one shape, so that the committees that are trained on them share compiled programs."""

import numpy as np
import pandas

ROW_COUNT, TRAINING_ROW_COUNT = 480, 384
INPUT_NAMES = ["a", "b", "c", "d"]


def generate_inputs(row_count=ROW_COUNT, seed=0):
    return pandas.DataFrame(np.random.default_rng(seed).normal(size=(row_count, 4)), columns=INPUT_NAMES)


def generate_classification_table(row_count=ROW_COUNT, seed=0):
    """Return rows of which about a quarter have the label "yes", which is a noisy function of column a."""
    inputs, noise = generate_inputs(row_count, seed), np.random.default_rng([seed, 1]).normal(size=row_count)
    return inputs.assign(y=np.where(inputs.a + 0.7 * noise > 0.8, "yes", "no"))


def generate_regression_table(row_count=ROW_COUNT, seed=0):
    """Return rows whose target is linear in column a, plus noise with a standard deviation of 10."""
    inputs, noise = generate_inputs(row_count, seed), np.random.default_rng([seed, 1]).normal(size=row_count)
    return inputs.assign(y=300 + 50 * inputs.a + 10 * noise)
