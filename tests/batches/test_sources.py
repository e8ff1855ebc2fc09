import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hardcase.batches import from_arrays, from_parquet
from hardcase.tree import BOATClassifier, DecisionTreeClassifier, RainForestClassifier
from tests.reference.trees import assert_same_tree, table

X, Y, WEIGHTS = table(3000)
FRAME = X.assign(label=Y, w=WEIGHTS)


def write_parts(folder, frame=FRAME):
    for part in range(3):
        frame[part::3].to_parquet(folder / f"{part}.parquet", row_group_size=300)
    return folder


@pytest.mark.parametrize("town", ["string", "category"])
def test_a_folder_gives_the_tree_of_its_frame(tmp_path, town):
    folder = write_parts(tmp_path, FRAME.astype({"town": town, "label": town}).set_axis(np.argsort(WEIGHTS)))
    (folder / "_SUCCESS").touch()
    FRAME[:0].iloc[:, ::-1].to_parquet(folder / "empty.parquet")
    source = from_parquet(folder, weight="w", batch_size=450)
    model = BOATClassifier(max_depth=6, memory_limit="100KB").fit_batches(source)
    assert_same_tree(model, DecisionTreeClassifier(max_depth=6).fit(X, Y, WEIGHTS))
    unlabelled = from_parquet([str(folder / "1.parquet")], None, columns=model.feature_names_in_)
    np.testing.assert_array_equal(np.concatenate(list(model.predict_batches(unlabelled))), model.predict(X[1::3]))


def test_subfolders_are_columns(tmp_path):
    pq.write_to_dataset(pa.table(FRAME[["plain", "town", "count", "label"]]), tmp_path, ["town", "label"])
    model = RainForestClassifier(max_depth=5).fit_batches(from_parquet(tmp_path))
    assert_same_tree(model, DecisionTreeClassifier(max_depth=5).fit(X[["plain", "count", "town"]], Y))


def test_nullable_and_all_null_columns(tmp_path):
    numbers, texts = pd.array([None, 2**60 + 1, 2**60, 2**61 + 1], "Int64"), [None, None, "a", " "]
    frame = pd.DataFrame({"number": numbers, "text": texts, "flag": pd.array([None, True] * 2), "label": [0, 1, 2, 3]})
    pq.write_table(
        pa.table({name: pa.array(frame[name][:2].tolist(), from_pandas=True) for name in frame}), tmp_path / "a"
    )
    frame[2:].to_parquet(tmp_path / "b")
    expected = DecisionTreeClassifier().fit(frame.drop(columns="label"), frame["label"])
    assert_same_tree(RainForestClassifier().fit_batches(from_parquet(tmp_path)), expected)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "magic bytes"),
        (lambda path: path.write_bytes(b"PAR1" + bytes(900) + path.read_bytes()[904:]), "Cannot use"),
        (lambda path: FRAME.drop(columns="label").to_parquet(path), "no column 'label'"),
        (lambda path: FRAME.assign(more=1).to_parquet(path), "column 'more' that the first file lacks"),
        (lambda path: FRAME.assign(town=1).to_parquet(path), "column 'town' of X must hold categories"),
        (lambda path: FRAME.assign(plain=np.inf).to_parquet(path), "infinity"),
    ],
)
@pytest.mark.parametrize("name", ["0.parquet", "2.parquet"])
def test_a_bad_file_is_named_and_left_as_it_is(tmp_path, spoil, cause, name):
    spoil(write_parts(tmp_path) / name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    differs_from_the_rest = name == "0.parquet" and ("first file" in cause or "town" in cause)
    with pytest.raises((ValueError, TypeError), match=None if differs_from_the_rest else cause) as raised:
        RainForestClassifier().fit_batches(from_parquet(tmp_path))
    assert ("1.parquet" if differs_from_the_rest else name) in str(raised.value)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize("change", [lambda path: FRAME[:1000].to_parquet(path), lambda path: path.unlink()])
def test_a_file_that_changes_between_scans_is_named(tmp_path, change):
    source = from_parquet(write_parts(tmp_path))

    def batches():
        yield from source()
        if (tmp_path / "2.parquet").exists():
            change(tmp_path / "2.parquet")

    with pytest.raises(ValueError, match=r"the same in every scan.*2\.parquet"):
        RainForestClassifier().fit_batches(batches)


def test_missing_files_and_unequal_lengths_are_refused_at_once(tmp_path):
    for path in (tmp_path / "absent.parquet", tmp_path):
        with pytest.raises(FileNotFoundError, match=path.name):
            from_parquet(path)
    for columns in ("plain", ["plain", "label"]):
        with pytest.raises(ValueError, match="columns must be a list of names other than the target"):
            from_parquet(write_parts(tmp_path), columns=columns)
    with pytest.raises(ValueError, match="inconsistent numbers of samples: 3000 rows and 2999"):
        from_arrays(X, Y[1:])
