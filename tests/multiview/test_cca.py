import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer
from sklearn.svm import SVC

from hardcase.multiview import CCACoTrainingClassifier, MultiViewCCA
from hardcase.multiview._cca_co_training import similarity
from tests.reference.views import two_views


def dual_cca(kernels, ridges):
    """Maximise a'K1K2b with a'(K1^2 + r1 K1)a = 1, likewise b. Returns the correlations and the columns of a."""
    first, second = (k + r * np.eye(len(k)) for k, r in zip(kernels, ridges, strict=True))
    values, vectors = linalg.eig(linalg.solve(first, kernels[1]) @ linalg.solve(second, kernels[0]))
    order = np.argsort(-values.real)[:3]
    return np.sqrt(values.real[order]), vectors.real[:, order]


def test_without_regularization_correlations_are_pearsons_and_the_principal_angles():
    X = two_views(4000)[0] * [1, 10, 100, 1, 1, 1] + 1e6
    cca = MultiViewCCA(regularization=0).fit(X)
    Z = cca.transform(X)
    assert_allclose(Z.T @ Z / len(Z), np.eye(6) + np.kron(1 - np.eye(2), np.diag(cca.correlations_)), atol=1e-7)
    assert_allclose(cca.correlations_, np.cos(linalg.subspace_angles(*np.hsplit(X - X.mean(axis=0), 2)))[::-1])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_it_solves_the_kernel_problem_on_new_rows_too(kernel):
    X, fresh = two_views(40)[0], two_views(20, seed=1)[0]
    function = (lambda a, b: a @ b.T) if kernel == "linear" else lambda a, b: rbf_kernel(a, b, gamma=0.4)
    raw = [function(part, part) for part in np.hsplit(X, 2)]
    kernels = [KernelCenterer().fit_transform(each) for each in raw]
    correlations, dual = dual_cca(kernels, [0.5 * np.trace(k) / (3 if kernel == "linear" else 40) for k in kernels])
    cca = MultiViewCCA(kernel=kernel, gamma=0.4, n_components=3, regularization=0.5).fit(X)
    assert_allclose(cca.correlations_, correlations)
    expected = KernelCenterer().fit(raw[0]).transform(function(fresh[:, :3], X[:, :3])) @ dual
    assert_allclose(np.abs(cca.transform(fresh)[:, :3]), np.abs(expected) / (kernels[0] @ dual).std(axis=0), atol=1e-7)


@pytest.mark.parametrize("regularization", [0, "auto"])
def test_square_and_collinear_views_are_capped_at_their_rank(regularization):
    X = np.random.default_rng(0).normal(size=(10, 20))
    collinear = np.c_[X[:, :2], X[:, :2] * (1 + 1e-12) + 1e-13 * X[:, 2:4], X[:, 4:8]]
    for table, rank in [(X, 9), (collinear, 2)]:
        cca = MultiViewCCA(regularization=regularization).fit(table)
        assert cca.n_components_ == rank == len(cca.get_feature_names_out()) / 2
        assert np.all(np.diff([1, *cca.correlations_, 0]) <= 0)
        assert_allclose(cca.transform(table).std(axis=0), 1)


def test_a_constant_view_is_refused_by_name():
    with pytest.raises(ValueError, match=r"views\[1\] must vary"):
        MultiViewCCA().fit(np.c_[np.arange(9), np.full(9, 0.1)])


def test_three_views_find_their_common_signal():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 6)) + rng.normal(size=(5000, 1)) * [2, 0, 0, -2, 2, 0]
    cca = MultiViewCCA([[0, 1], [2, 3], [4, 5]], n_components=1, regularization=0).fit(X)
    assert_allclose(np.corrcoef(cca.transform(X).T)[np.triu_indices(3, 1)], 0.8, atol=0.02)
    assert cca.correlations_ == pytest.approx([0.8], abs=0.02)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_low_rank_features_keep_the_shared_directions(kernel):
    X, truth, _ = two_views(900, width=40, gap=5)
    cca = MultiViewCCA(kernel=kernel, n_components=2, max_rank=30, random_state=0)
    assert make_pipeline(cca, SVC()).fit(sparse.csr_array(X), truth).score(X, truth) > 0.95


def test_no_row_is_more_similar_to_a_row_than_itself():
    X = two_views()[0]
    cca = MultiViewCCA().fit(X)
    values = similarity(cca.transform(X), 7, np.tile(cca.correlations_, 2))
    assert values[7] == values.max() == pytest.approx(2 * cca.correlations_.sum())


@pytest.mark.parametrize(("label", "other"), [("spam", "not spam"), (1, 0), (0, 1), (True, False)])
def test_one_labeled_row_is_enough(label, other):
    X, truth, _ = two_views(300, n_classes=2)
    model = CCACoTrainingClassifier().fit(X, [label] + [None] * 299)
    assert model.classes_.tolist() == sorted([label, other])
    assert np.mean((model.predict(X) == label) == (truth == 0)) > 0.95
    assert np.sum(model.labeled_iter_ == 1) == 10


def test_the_second_class_can_be_named():
    X, y = two_views()[0], ["spam"] + [None] * 149
    assert CCACoTrainingClassifier(negative_label="ham").fit(X, y).classes_.tolist() == ["ham", "spam"]
    with pytest.raises(ValueError, match="negative_label must name a second class"):
        CCACoTrainingClassifier(negative_label="spam").fit(X, y)


def test_rounds_replay_from_the_similarities():
    X, _, y = two_views()
    model, cca = CCACoTrainingClassifier(max_iter=4).fit(X, y), MultiViewCCA().fit(X)
    Z, labels = cca.transform(X), y.copy()
    table = np.exp(-((Z[:, None] - Z) ** 2)) @ np.tile(cca.correlations_, 2)
    for number in range(1, 5):
        means = np.column_stack([table[:, labels == label].mean(axis=1) for label in range(3)])
        shares = means / means.sum(axis=1, keepdims=True) * (labels < 0)[:, None]
        labels[shares.argmax(axis=0)] = range(3)
        assert set(np.flatnonzero(model.labeled_iter_ == number)) == set(shares.argmax(axis=0))
    assert_array_equal(model.pseudo_labels_, labels[model.labeled_iter_ > 0])


def test_with_no_unlabeled_rows_it_is_a_classifier_on_the_variates():
    X, y, _ = two_views()
    Z = MultiViewCCA().fit_transform(X)[:, :3]
    view = CCACoTrainingClassifier().fit(X, y).estimators_[0]
    assert_allclose(view.predict_proba(X[:, :3]), LogisticRegression().fit(Z, y).predict_proba(Z))
