import re
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from hardcase.transfer import (
    AdaptiveSVC,
    CORALClassifier,
    ImportanceWeightedClassifier,
    LocallyWeightedEnsemble,
    RelationTransfer,
    TCAClassifier,
    TrAdaBoostClassifier,
)

LINEAR = LogisticRegression(solver="newton-cholesky")
INSTANCES = [
    LocallyWeightedEnsemble([LINEAR]),
    ImportanceWeightedClassifier(LINEAR),
    TrAdaBoostClassifier(LINEAR),
    CORALClassifier(LINEAR),
    TCAClassifier(LINEAR),
    AdaptiveSVC(LINEAR),
    RelationTransfer({"next": np.eye(3, k=1)}, {"previous": np.eye(3, k=-1)}),
]

_NEEDS_TARGET_LABELS = dict.fromkeys(
    [
        "test_unlabelled_rows_are_labelled_and_never_scored",
        "test_the_thread_count_changes_nothing",
        "test_threads_work_after_fork",
        "test_a_progress_bar_shows_only_when_asked_for",
        "test_one_model_serves_many_python_threads_and_pickles",
    ],
    "the test's target has no labels, which is refused; tests/transfer/test_convention.py gives it some",
)
_ON_FEATURES = set(re.findall(r"def (test_\w+)", Path(__file__).with_name("test_contract.py").read_text()))
EXEMPTIONS = {
    "AdaptiveSVC": _NEEDS_TARGET_LABELS,
    "TrAdaBoostClassifier": _NEEDS_TARGET_LABELS,
    "RelationTransfer": dict.fromkeys(
        _ON_FEATURES - {"test_every_parameter_is_documented"}, "its rows are pairs of entities, not features"
    ),
}
