"""Random tables of every awkward kind, and what it means for two trees to be the same."""

import numpy as np
import pandas as pd

ARRAYS = "children_left children_right feature threshold missing_go_to_left missing_seen impurity n_node_samples"


def assert_same_tree(model, expected):
    """Node for node, to the last bit."""
    np.testing.assert_array_equal(model.classes_, expected.classes_, strict=False)
    assert model.schema_ == expected.schema_
    for name in [*ARRAYS.split(), "weighted_n_node_samples", "value"]:
        np.testing.assert_array_equal(getattr(model.tree_, name), getattr(expected.tree_, name), err_msg=name)
    assert model.tree_.categories == expected.tree_.categories


def table(n_rows, seed=0, n_classes=3):
    """A frame, labels that depend on it noisily, and fractional weights."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((6, n_rows))
    X = pd.DataFrame(
        {
            "plain": z[0].astype(np.float32),
            "skewed": np.where(rng.random(n_rows) < 0.1, np.nan, np.exp(4 * z[1])),
            "count": np.round(2 * z[2]).astype(int),
            "time": 1.7e9 + np.round(1e3 * z[3]),
            "town": np.array([f"town {k}" for k in range(13)] + [None], object)[
                np.clip(7 + 3 * z[4], 0, 13).astype(int)
            ],
            "flag": z[5] > 0.5,
        }
    )
    signal = z[0] + (z[1] > 0) + np.sin(2 * z[4]) + 0.5 * z[3] * z[2] + 0.5 * rng.standard_normal(n_rows)
    y = np.array(list("cabed"))[np.clip(signal + n_classes / 2, 0, n_classes - 1).astype(int)]
    return X, y, rng.random(n_rows) * (rng.random(n_rows) < 0.9)
