"""A table of numbers with a row for each step is not taken for one with a row for each case."""

import numpy as np
import pandas as pd
import pytest

from sktsdc import CoresetCondenser, LDTClassifier
from sktsdc.data import read_collection

RNG = np.random.default_rng(0)
CASE, STEP = np.indices((12, 20)).reshape(2, -1)
LONG = pd.DataFrame({"case": 100 + 7 * CASE, "step": STEP, "x": RNG.normal(size=240)})


@pytest.mark.parametrize(
    "table",
    [
        LONG,
        LONG.sample(frac=0.8, random_state=0),
        LONG[STEP < 8 + CASE],
        LONG.assign(step=STEP * 0.02),
        LONG.set_index("case"),
    ],
    ids=["plain", "shuffled with gaps", "unequal", "seconds", "id in the index"],
)
@pytest.mark.parametrize("model", [LDTClassifier(), CoresetCondenser()], ids=str)
def test_a_long_table_is_refused_with_its_columns(table, model):
    with pytest.raises(ValueError, match=r"'case' and 'step'.*make_cases"):
        model.fit(table, np.arange(len(table)) % 2)


@pytest.mark.parametrize("n_rows", [6, 16, 40, 100, 2000])
def test_wide_tables_of_whole_numbers_are_read(n_rows):
    tables = [RNG.integers(high, size=(n_rows, 40)) for high in (2, 4, 8, 12, 50, 100)]
    tables += [RNG.poisson(3, (n_rows, 40)).cumsum(1), np.add.outer(range(n_rows), range(40)) % 7]
    for values in tables:
        frame = pd.DataFrame(values).add_prefix("t")
        assert read_collection(frame, owner="Model")[0].shape == (n_rows, 1, 40)


def test_stacked_wide_tables_whose_row_numbers_repeat_are_read():
    parts = [pd.DataFrame(RNG.normal(size=(50, 8))).assign(first=level) for level in range(3)]
    assert len(read_collection(pd.concat(parts), owner="Model")[0]) == 150
