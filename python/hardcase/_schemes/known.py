"""What is known of particular estimators. Types must match exactly, since a subclass may go its own way."""

from typing import Any

from sklearn import discriminant_analysis, linear_model, naive_bayes, neighbors, svm, tree

from hardcase.naive_bayes import NaiveBayes
from hardcase.neighbors import KNeighborsClassifier
from hardcase.svm import SVC, LinearSVC
from hardcase.tree import DecisionTreeClassifier

#: They decide by `coef_` and `intercept_`.
LINEAR = {
    linear_model.LogisticRegression,
    linear_model.Perceptron,
    linear_model.RidgeClassifier,
    linear_model.SGDClassifier,
    svm.LinearSVC,
}
_KERNEL_MACHINES = {svm.SVC, svm.NuSVC}
_TREES = {tree.DecisionTreeClassifier, tree.ExtraTreeClassifier}
#: Their fits are compiled code that releases the GIL.
_COMPILED = {*_KERNEL_MACHINES, *_TREES, DecisionTreeClassifier, SVC}
_READ_NUMBERS = {
    *LINEAR,
    *_COMPILED,
    discriminant_analysis.QuadraticDiscriminantAnalysis,
    naive_bayes.BernoulliNB,
    naive_bayes.ComplementNB,
    naive_bayes.GaussianNB,
    naive_bayes.MultinomialNB,
    neighbors.KNeighborsClassifier,
    KNeighborsClassifier,
    LinearSVC,
    NaiveBayes,
}
#: On fewer values than this, an unknown member's time usually goes on Python code, which threads only take turns at.
LARGE = 500_000


def reads_numbers(estimator: Any) -> bool:
    """Whether all that it takes from a frame of numbers is their array and the names of the columns."""
    if type(estimator) not in _READ_NUMBERS:
        return False
    # These pick columns by name, tell whole numbers from floats, call the user's code, or write into the rows.
    categorical = getattr(estimator, "categorical_features", None)
    return (
        (categorical is None or (isinstance(categorical, str) and categorical == "from_dtype"))
        and getattr(estimator, "model", None) != "categorical"
        and not callable(getattr(estimator, "kernel", None))
        and getattr(estimator, "copy_X", True)
    )


def prefers_column_order(estimator: Any) -> bool:
    """Whether it predicts by sums across each row, which NumPy takes three times faster in Fortran order."""
    return type(estimator) is naive_bayes.GaussianNB


def shares_generator(estimator: Any) -> bool:
    """LIBLINEAR and LIBSVM have one random generator for the process, so fits on two threads disturb each other."""
    if isinstance(estimator, svm.SVC | svm.NuSVC):
        return getattr(estimator, "probability", None) is True  # Only the folds for probabilities are random.
    is_logistic = isinstance(estimator, linear_model.LogisticRegression)
    return isinstance(estimator, svm.LinearSVC) or (is_logistic and estimator.solver == "liblinear")


def large_for_fit(estimator: Any) -> int:
    """The number of values from which a fit spends most of its time without the GIL."""
    return 5_000 if type(estimator) in _COMPILED else LARGE


def large_for_prediction(estimator: Any) -> int:
    """The same for a prediction."""
    if type(estimator) in _KERNEL_MACHINES:
        return 5_000
    return 100_000 if type(estimator) in _TREES else LARGE
