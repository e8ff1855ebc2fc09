"""The Python side of `rust/hardcase/tests/portable_schema.rs`, which encodes the same rows from the same file."""

import pandas as pd
from numpy import nan
from numpy.testing import assert_array_equal

import hardcase
from hardcase import _core
from hardcase._data.tables import read_table
from hardcase.tree import DecisionTreeClassifier
from tests.persist.test_fixtures import FIXTURES

NAMES = ["amount", "city", "paid", "shop", "size"]
TRAINING = [[1.0, "aarau", True, 30, 0.5], [2.0, "Århus", False, 7, 2.0], [3.0, "Zug", False, 7, 2.0]]
ROWS = [[2.5, "Århus", True, 30, 0.5], [None, "Zug", False, 7.0, 2], [4, "Oslo", None, 8, " "]]


def fitted():
    tree = DecisionTreeClassifier(categorical_features=NAMES[1:])
    return tree.fit(pd.DataFrame(TRAINING, columns=NAMES), ["fine", "fraud", "fine"])


def test_a_saved_schema_is_the_one_that_rust_reads_and_encodes_alike(tmp_path):
    hardcase.save(fitted(), tmp_path / "model")
    saved, kept = (_core.read_model(path)[1] for path in (tmp_path / "model", FIXTURES / "mixed-columns.model"))
    assert repr(saved | {"python": None}) == repr(kept | {"python": None})
    encoded = read_table(hardcase.load(tmp_path / "model"), pd.DataFrame(ROWS, columns=NAMES))
    assert_array_equal(encoded, [[2.5, 2, 1, 1, 0], [nan, 0, 0, 0, 1], [4, nan, nan, nan, nan]])
