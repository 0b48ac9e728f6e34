import numpy as np
import pandas
import pytest

import jaxnn


@pytest.fixture(scope="module")
def visits():
    """Ten similar rows for each of 200 patients, whose labels are random."""
    random, patients = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    x = random.normal(size=(200, 20))[patients] + random.normal(0, 0.01, (2000, 20))
    frame = pandas.DataFrame(x).add_prefix("marker ")
    return frame.assign(patient_id=patients + 1000, ill=random.integers(0, 2, 200)[patients])


def test_train_scores_chance_on_random_labels_only_with_group(visits):
    leaking, grouped = jaxnn.prepare(visits), jaxnn.prepare(visits, group="patient_id")
    assert "--group 'patient_id'" in leaking.source.notes[0] and not grouped.source.notes
    options = {"recipe": "classic", "hidden": 64, "epochs": 40}
    assert jaxnn.train(leaking, **options).test.figures["accuracy"] > 0.9
    assert 0.3 < jaxnn.train(grouped, **options).test.figures["accuracy"] < 0.7


@pytest.mark.parametrize("options", [{}, {"ignore": ["patient_id"]}, {"test_fraction": 0, "validation": 0}])
def test_prepare_notes_repeated_identifier_that_is_text(visits, options):
    frame = visits.assign(patient_id="P" + visits.patient_id.astype(str))
    (note,) = jaxnn.prepare(frame, **options).source.notes
    assert "--group 'patient_id'" in note


def test_prepare_adds_no_note_for_unique_missing_or_few_identifiers(visits):
    numbers = np.arange(2000)
    frame = visits.assign(patient_id=np.where(numbers % 4, numbers, np.nan), type_id=numbers % 3)
    assert not jaxnn.prepare(frame, target="ill").source.notes
    first, second = (part.assign(patient_id=np.arange(1000)) for part in (visits[:1000], visits[1000:]))
    assert not jaxnn.prepare(first, test=second).source.notes


def test_prepare_notes_groups_that_given_test_data_shares(visits):
    (note,) = jaxnn.prepare(visits[:1005], test=visits[1005:], group="patient_id", validation=0).source.notes
    assert "holds the groups, and has 1 value in both" in note
