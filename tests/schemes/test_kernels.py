import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

from hardcase._schemes.kernels import RbfFeatures, UnitScale


def rows(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 4))
    X[:, :2] *= X[:, :2] > 0.5
    return X


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("gamma", ["median", 0.3])
def test_features_are_exact_up_to_the_rank(holder, gamma):
    X = rows(60)
    features = RbfFeatures(holder(X), gamma, max_rank=60)
    assert features.gamma == pytest.approx(1 / np.median(pdist(X, "sqeuclidean")) if gamma == "median" else gamma)
    Z = features.transform(holder(X))
    assert_allclose(Z @ Z.T, rbf_kernel(X, gamma=features.gamma), atol=1e-8)
    assert_allclose(features.transform(X, Z[:2].T), Z @ Z[:2].T, atol=1e-8)


def test_features_are_close_beyond_the_rank():
    X = rows(700)
    features = RbfFeatures(X, max_rank=150)
    Z = features.transform(X)
    assert Z.shape[1] <= 150
    assert np.abs(Z @ Z.T - rbf_kernel(X, gamma=features.gamma)).mean() < 1e-3


@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_units_and_offsets_change_nothing(factor, offset):
    X = rows(40)
    Z, moved = (RbfFeatures(each).transform(each) for each in (X, X * factor + offset))
    assert_allclose(moved @ moved.T, Z @ Z.T, atol=1e-5)


def test_unit_scale_keeps_rare_columns_sparse():
    X = rows(200)
    scaled = UnitScale(sparse.csr_array(X)).transform(sparse.csr_array(X))
    assert scaled.nnz == np.count_nonzero(X)
    assert scaled.toarray().var(axis=0).sum() == pytest.approx(1)
    assert_allclose(scaled.toarray(), UnitScale(X).transform(X))


def test_identical_rows_have_one_feature():
    assert_allclose(np.abs(RbfFeatures(np.ones((5, 2))).transform(np.ones((1, 2)))), [[1]])
