import numpy as np
import pytest
from scipy import sparse

from hardcase._data import squared_norms


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_array])
def test_squared_norms_keep_the_type(container, dtype):
    squares = squared_norms(container(np.array([[3, 0, -4], [0, 0, 0], [1, 2, 2]], dtype)))
    assert squares.tolist() == [25, 0, 9]
    assert squares.dtype == dtype
