"""Which candidates are tried, by the kind of columns and the numbers of labels and classes."""

import math

from hardcase.auto._candidate import Candidate
from hardcase.auto._learners import MOST_DRAWS, BalancedForest, Folded, Forest, SelfTraining
from hardcase.auto._ridges import MAX_KERNEL_ROWS, Components, Gaussian, Graph, Linear
from hardcase.auto._task import Task, count_width
from hardcase.auto._views import RAW, ROBUST, SCALED, Space, TableSpace
from hardcase.ensemble import AdaBoostClassifier
from hardcase.svm import SVC, LinearSVC
from hardcase.tree import DecisionTreeClassifier

#: A kernel SVM has a machine for each pair of classes, and boosting has deeper trees for more.
_MOST_CLASSES = 50
_SVM_ROWS = 15_000
#: A linear SVM has a machine for each class, so rows times classes are capped.
_LINEAR_WORK = 2_000_000
#: Boosting is tried if it can take this many rows, within this many values.
_BOOSTING_ROWS, _BOOSTING_VALUES = 5000, 2_000_000


def list_candidates(space: Space, task: Task, *, is_semi_supervised: bool) -> list[Candidate]:
    """The forest comes first, as the jury expects, and then the slowest, so that threads finish together."""
    counts, is_table = task.sampling.counts, isinstance(space, TableSpace)
    candidates: list[Candidate] = [Forest(space, RAW)]
    if counts.max() >= 4 * counts.min() >= 20 and task.truth.weights.max() <= MOST_DRAWS:
        candidates.append(BalancedForest(space, RAW))
    if task.n_labeled > MAX_KERNEL_ROWS and not is_table:
        candidates.append(Folded(space, SCALED, "linear SVM", LinearSVC(), _LINEAR_WORK // task.n_classes))
    if task.n_labeled > MAX_KERNEL_ROWS and is_table and task.n_classes <= _MOST_CLASSES:
        candidates.append(Folded(space, SCALED, "RBF SVM", SVC(C=3), _SVM_ROWS))
        n_rows = _BOOSTING_VALUES // count_width(task.survey.points(space, RAW))
        if min(task.n_labeled, n_rows) >= _BOOSTING_ROWS:
            candidates.append(Folded(space, RAW, "boosted trees", _boosting(task.n_classes), n_rows))
    if is_semi_supervised:
        candidates += [
            Graph(space, SCALED, shift=1e-4, penalty=0.02),
            Graph(space, ROBUST, shift=0.01, penalty=0.02),
            Graph(space, RAW, shift=0.05, penalty=0.05, n_components=30),
            SelfTraining(space, ROBUST),
            *(Components(space, view, task.n_classes + 1) for view in (RAW, SCALED, ROBUST)),
        ]
        if len(space.axes[SCALED].variances) > task.n_classes + 1:
            candidates.append(Components(space, SCALED, 2 * task.n_classes + 3))
    return [*candidates, Gaussian(space, SCALED), Linear(space, ROBUST if is_table or is_semi_supervised else SCALED)]


def _boosting(n_classes: int) -> AdaBoostClassifier:
    """Each tree votes for one class, so more classes need more leaves."""
    tree = DecisionTreeClassifier(max_depth=4 + round(2 * math.log2(n_classes)), max_features=0.3, min_samples_leaf=10)
    return AdaBoostClassifier(tree, n_estimators=150, learning_rate=0.4)
