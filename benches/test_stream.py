"""Trees from Parquet files that are larger than the memory limit."""

import numpy as np
import pytest

from benches.harness import THREADS, libraries, load, seconds_to_stop
from hardcase.batches import from_parquet
from hardcase.tree import BOATClassifier, RainForestClassifier

WIDTH, DEPTH, FILE_ROWS = 28, 10, 1_000_000
SETTINGS = {"max_depth": DEPTH, "memory_limit": "256MB", "n_jobs": THREADS}
METHODS = {
    "binned": lambda: RainForestClassifier(max_bins=255, **SETTINGS),
    "boat": lambda: BOATClassifier(**SETTINGS),
    "rainforest": lambda: RainForestClassifier(**SETTINGS),
}


def rows(n_rows, seed):
    """Distinct float32 values, a third of the columns skewed, and a noisy label from seven of them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((WIDTH, n_rows), np.float32)
    signal = np.tanh(X[0] * X[3]) + np.cos(X[6]) - 0.6 + np.array([0.8, 0.6, 0.4, 0.3]) @ X[[1, 4, 7, 10]]
    X[1::3] = np.exp(X[1::3])
    return X.T, (signal + 0.5 * rng.standard_normal(n_rows) > 0).astype(np.int64)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """`files(n)` lists `n` files of a million rows, which are written on first use."""
    folder, table, write = tmp_path_factory.mktemp("rows"), load("pyarrow.table"), load("pyarrow.parquet.write_table")

    def first(count):
        paths = [folder / f"{index}.parquet" for index in range(count)]
        for seed, path in enumerate(paths, 1):
            if not path.exists():
                X, y = rows(FILE_ROWS, seed)
                write(table({**{f"x{j}": X[:, j] for j in range(WIDTH)}, "label": y}), path, use_dictionary=False)
        return paths

    yield first
    for path in folder.iterdir():
        path.unlink()


def one_boosted_tree(source, folder):
    """XGBoost's external-memory mode, which always bins."""
    xgboost = pytest.importorskip("xgboost")

    class Pages(xgboost.DataIter):
        def reset(self):
            self.remaining = source()

        def next(self, accept):
            for X, y in self.remaining:
                accept(data=np.array(X.columns).T, label=y.to_numpy())
                return True
            return False

    pages = Pages(cache_prefix=str(folder / "pages"))
    pages.reset()
    matrix = xgboost.ExtMemQuantileDMatrix(pages, max_bin=255, nthread=THREADS)
    return xgboost.train({"max_depth": DEPTH, "max_bin": 255, "learning_rate": 1, "nthread": THREADS}, matrix, 1)


@libraries("xgboost")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("millions", [3, 10, 30])
def test_fit(race, files, tmp_path, library, method, millions):
    if library == "xgboost" and (millions, method) != (10, "binned"):
        pytest.skip("it has one method, and is timed at one size")
    source, (X, y) = from_parquet(files(millions)), rows(100_000, 0)
    if library == "xgboost":
        race(lambda: one_boosted_tree(source, tmp_path), score=lambda m: np.mean((m.inplace_predict(X) > 0.5) == y))
    else:
        race(
            lambda: METHODS[method]().fit_batches(source),
            score=lambda model: np.mean(model.tree_.predict(X).argmax(axis=1) == y),
            scans=lambda model: model.n_scans_,
            spilled_millions=lambda model: model.n_spilled_ / 1e6,
        )


@pytest.mark.parametrize("method", METHODS)
def test_ctrl_c(files, method):
    source = from_parquet(files(10))
    assert seconds_to_stop(lambda: METHODS[method]().fit_batches(source)) < 0.5


@pytest.mark.parametrize("max_bins", [255, None])
@pytest.mark.parametrize("millions", [1, 10])
def test_dask_traffic(race, files, millions, max_bins, capsys):
    """Two worker processes of one thread. It prints the megabytes that each scan moves."""
    frame, fit = load("dask.dataframe.read_parquet")(files(millions)), load("hardcase.dask.fit")
    model = RainForestClassifier(max_depth=DEPTH, max_bins=max_bins)
    with load("distributed.Client")(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        race(
            lambda: fit(model, frame.drop(columns="label"), frame["label"]),
            scans=lambda model: model.n_scans_,
            moved_mb=lambda model: sum(model.bytes_moved_) / 1e6,
        )
    with capsys.disabled():
        print(" ".join(f"{moved / 1e6:.2f}" for moved in model.bytes_moved_))
