"""Tables as people have them, and bad input."""

import datetime
import pickle
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from hardcase import AutoClassifier

N_ROWS = 300
TRUTH = np.array(["cat", "dog"])[np.arange(N_ROWS) % 2]
Y = np.where(np.arange(N_ROWS) < 30, TRUTH, None)


def fit(X, y=Y):
    return AutoClassifier(random_state=0).fit(X, y)


def accuracy(model):
    return np.mean(model.transduction_ == TRUTH)


def pets():
    rng = np.random.default_rng(0)
    is_dog = TRUTH == "dog"
    return pd.DataFrame(
        {
            "weight": np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.normal(4 + 5 * is_dog)),
            "noise": rng.normal(0, 1e6, N_ROWS),
            "home": np.where(rng.random(N_ROWS) < 0.2 + 0.6 * is_dog, "house", "flat"),
        }
    )


def notes(seed=0):
    rng = np.random.default_rng(seed)
    topics = {"cat": ["purrs", "mouse", "whiskers", "milk", "naps"], "dog": ["barks", "bone", "lead", "walk", "fetch"]}
    filler = [f"word{number}" for number in range(100)]
    return [" ".join([*rng.choice(topics[kind], 3), *rng.choice(filler, 5)]) for kind in TRUTH]


def test_numbers_categories_and_gaps():
    assert accuracy(fit(pets())) > 0.93


def test_useless_columns_are_named_and_change_nothing():
    order = np.random.default_rng(0).permutation(N_ROWS)
    cluttered = pets().assign(row=order + 1000, key=[f"k-{n}" for n in order], one=1.0, same="x", void=np.nan, no=None)
    model = fit(cluttered)
    assert model.report_.ignored_columns == {
        **dict.fromkeys(["row", "key"], "identifier"),
        **dict.fromkeys(["one", "same"], "constant"),
        **dict.fromkeys(["void", "no"], "empty"),
    }
    assert_allclose(model.label_distributions_, fit(pets()).label_distributions_)
    assert_array_equal(model.predict(cluttered.assign(row=-1, key="new")), model.predict(cluttered))


def test_a_row_number_is_used_if_it_is_all_there_is():
    y = np.full(N_ROWS, None)
    y[[10, 50, 250, 290]] = "early", "early", "late", "late"
    assert fit(np.arange(N_ROWS)[:, None], y).predict([[30], [270]]).tolist() == ["early", "late"]


def test_numbers_that_a_stray_mark_made_text_are_numbers():
    def spell(frame):
        return frame.assign(weight=[f"{value:.17g}".replace("nan", "?") for value in frame.weight])

    new = pets().assign(weight=pets().weight + 0.1)
    assert_allclose(fit(spell(pets())).predict_proba(spell(new)), fit(pets()).predict_proba(new))


def test_a_declared_category_of_digits_stays_a_category():
    codes = pd.Categorical([str(10_000 + row % 30) for row in range(N_ROWS)])
    assert accuracy(fit(pd.DataFrame({"postcode": codes}), np.where(np.arange(N_ROWS) < 90, TRUTH, None))) == 1


@pytest.mark.parametrize("hold", [pd.Series, lambda t: t.strftime("%Y-%m-%d %H:%M:%S"), lambda t: t.astype(object)])
def test_times_a_second_apart_are_no_identifier(hold):
    times = pd.Timestamp("2024") + pd.to_timedelta(np.argsort(np.argsort(TRUTH)), "s")
    assert accuracy(fit(pets()[["noise"]].assign(when=hold(times)))) > 0.9


@pytest.mark.parametrize(
    "hold",
    [
        lambda times: pd.DataFrame({"at": times.time}),
        lambda times: pl.DataFrame({"at": list(times.time)}),
        lambda times: pd.DataFrame({"at": times.to_period("min")}),
    ],
    ids=["pandas", "polars", "periods"],
)
def test_times_of_day_and_periods_keep_their_order(hold):
    minutes = np.random.default_rng(0).integers(0, 500, N_ROWS) + 700 * (TRUTH == "dog")
    assert accuracy(fit(hold(pd.Timestamp("2024") + pd.to_timedelta(minutes, "min")))) == 1


def test_other_objects_are_read_as_their_text():
    frame = pets().assign(key=[uuid.UUID(int=7**40 * row) for row in range(N_ROWS)], month=pd.Period("2024-01"))
    model = fit(frame.assign(weight=frame.weight.astype(object).fillna("?")))
    assert model.report_.ignored_columns == {"key": "identifier", "month": "constant"}
    assert_allclose(model.label_distributions_, fit(pets()).label_distributions_)


def test_tags_are_words_and_a_list_of_texts_may_be_all_missing():
    model = fit([text.replace(" ", ",") for text in notes()])
    assert accuracy(model) > 0.95
    assert_array_equal(model.predict_proba([None]), model.predict_proba([""]))


def test_an_unseen_category_counts_as_missing():
    model = fit(pets())
    unseen, missing = (model.predict_proba(pets().assign(home=value)) for value in ("boat", None))
    assert_array_equal(unseen, missing)
    assert np.mean(model.classes_[unseen.argmax(axis=1)] == TRUTH) > 0.85


def test_whether_a_value_is_missing_can_be_the_signal():
    assert accuracy(fit(pets()[["noise"]].assign(licence=np.where(TRUTH == "dog", 1.0, np.nan)))) == 1


@pytest.mark.parametrize(
    "hold",
    [list, np.array, pd.Series, pl.Series, lambda texts: pets()[["noise"]].assign(note=texts)],
    ids=["list", "array", "pandas", "polars", "beside a number"],
)
def test_free_text_is_read_by_word_in_new_rows_too(hold):
    model = fit(hold(notes()))
    assert accuracy(model) > 0.95
    assert pickle.loads(pickle.dumps(model)).score(hold(notes(1)), TRUTH) > 0.95


def test_missing_and_unknown_texts_get_a_distribution():
    model = fit(pets().assign(note=[None, "", *notes()[2:]]))
    for texts in ([None] * 3, ["", "never seen", None]):
        assert_allclose(model.predict_proba(pets()[:3].assign(note=texts)).sum(axis=1), 1)


def test_polars_and_objects_give_what_pandas_does():
    frame = pets().assign(note=notes())
    expected = fit(frame).label_distributions_
    assert_allclose(fit(pl.DataFrame(frame.to_dict("list"))).label_distributions_, expected)
    assert_allclose(fit(frame.to_numpy()).label_distributions_, expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "start", [datetime.datetime(2020, 1, 1), datetime.date(2020, 1, 1), datetime.timedelta(0)], ids=type
)
def test_times_are_numbers(frame, start):
    days = np.random.default_rng(0).integers(0, 100, N_ROWS) + 200 * (TRUTH == "dog")
    times = [start + datetime.timedelta(int(day)) for day in days]
    model = fit(frame({"born": [*times[:-1], None]}))
    assert model.report_.ignored_columns == {}
    assert model.predict(frame({"born": [start + datetime.timedelta(day) for day in (-5, 305)]})).tolist() == [
        "cat",
        "dog",
    ]


@pytest.mark.parametrize("unit", ["M8[ns]", "M8[D]", "m8[s]"])
@pytest.mark.parametrize(
    "hold",
    [
        lambda times: times[:, None],
        lambda times: np.ma.masked_array(np.where(np.isnat(times), times[0], times), np.isnat(times))[:, None],
        lambda times: [[time] for time in times],
        lambda times: [[time, "x"] for time in times],
        lambda times: pd.DataFrame({"when": times, "same": 1}).to_numpy(),
        lambda times: pd.DataFrame({"when": times}).astype(object),
    ],
    ids=["array", "masked", "list", "mixed list", "objects", "frame of objects"],
)
def test_times_are_the_same_in_any_container(hold, unit):
    days = (np.random.default_rng(0).integers(0, 100, N_ROWS) + 70 * (TRUTH == "dog")).astype(f"{unit[:2]}[D]")
    times = days.astype(unit)
    times[7] = "NaT"
    expected = fit(pd.DataFrame({"when": times})).predict_proba(pd.DataFrame({"when": times}))
    assert_allclose(fit(hold(times)).predict_proba(hold(times)), expected)


@pytest.mark.parametrize("hold", [lambda frame: frame, pd.DataFrame.to_numpy], ids=["frame", "array"])
@pytest.mark.parametrize("decimals", [-1, 2], ids=["a category", "a number"])
def test_new_rows_need_not_have_the_stray_mark(hold, decimals):
    frame = pets().assign(weight=pets().weight.round(decimals).astype(object).fillna("?"))
    model, is_clean = fit(hold(frame)), frame.weight != "?"
    assert_allclose(model.predict_proba(hold(frame[is_clean])), model.predict_proba(hold(frame))[is_clean])


def test_numbers_and_dates_that_came_as_text_may_come_in_their_own_types_later():
    frame = pets().assign(born=pd.Timestamp("2020") + pd.to_timedelta(np.arange(N_ROWS) % 50, "D"))
    spelled = frame.assign(weight=[repr(weight) for weight in frame.weight], born=frame.born.dt.strftime("%Y-%m-%d"))
    model = fit(spelled)
    assert_allclose(model.predict_proba(frame), model.predict_proba(spelled))


def test_wide_counts_give_one_model_dense_or_sparse_and_keep_their_measurements():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.03, (N_ROWS, 400)).astype(float)
    X = np.column_stack([rng.normal(1000 + 6 * (TRUTH == "dog")), counts])
    model = fit(sparse.csr_array(X))
    assert accuracy(model) > 0.97
    assert_allclose(model.label_distributions_, fit(X).label_distributions_, atol=1e-6)


def test_sparse_data_stays_sparse():
    rng = np.random.default_rng(0)
    words = rng.integers(0, 20, (N_ROWS, 8)) + 5_000_000 * (TRUTH == "dog")[:, None]
    X = sparse.coo_array((np.ones(words.size), (np.repeat(np.arange(N_ROWS), 8), words.ravel())), (N_ROWS, 10**7))
    assert accuracy(fit(X)) == 1


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_units_and_origin_do_not_matter(scale, offset):
    X = pets()[["weight", "noise"]].to_numpy() / [1, 1e6]
    assert np.mean(fit(X * scale + offset).transduction_ == fit(X).transduction_) > 0.99


def test_copies_of_a_few_rows():
    assert accuracy(fit(pd.DataFrame({"sound": np.where(TRUTH == "dog", "bark", "purr")}))) == 1


def test_a_class_with_one_label_is_found():
    truth = np.arange(N_ROWS) % 3
    X = np.random.default_rng(0).normal(8 * np.eye(3)[truth])
    y = np.where((np.arange(N_ROWS) < 15) & (truth < 2) | (np.arange(N_ROWS) == 2), truth, np.nan)
    assert np.mean(fit(X, y).transduction_ == truth) > 0.97


def test_two_rows():
    assert fit([[0.0], [1.0]], ["a", "b"]).predict([[-1.0], [2.0]]).tolist() == ["a", "b"]


@pytest.mark.parametrize(("y", "found"), [([None] * N_ROWS, "no labels"), (["cat"] + [""] * 299, "one class, 'cat'")])
def test_too_few_classes_point_to_active_learning(y, found):
    with pytest.raises(ValueError, match=f"{found}.*ActiveLearner"):
        fit(pets(), y)


def test_a_target_of_identifiers_is_refused():
    with pytest.raises(ValueError, match="at most 1,000 classes; got 5,000"):
        fit(np.ones((5000, 1)), np.arange(5000))


def test_minus_one_is_never_guessed_at():
    y = np.where(np.arange(N_ROWS) < 30, TRUTH == "dog", -1)
    with pytest.raises(ValueError, match="pass unlabeled=-1"):
        fit(pets(), y)
    assert AutoClassifier(unlabeled=-1).fit(pets(), y).classes_.tolist() == [0, 1]
    assert AutoClassifier(unlabeled=np.nan).fit(pets(), y).classes_.tolist() == [-1, 0, 1]


def test_a_table_without_a_useful_column_is_refused():
    with pytest.raises(ValueError, match=r"'one' \(constant\), 'key' \(identifier\)"):
        fit(pd.DataFrame({"one": 1, "key": [f"k{n}" for n in range(N_ROWS)]}))


def test_infinity_is_refused_by_column_and_a_failed_fit_serves_nothing():
    model = fit(pets())
    with pytest.raises(ValueError, match="infinity in column 'noise'"):
        model.fit(pets().assign(noise=np.inf), Y)
    for call in (model.suggest, lambda: model.predict(pets())):
        with pytest.raises(NotFittedError):
            call()


def test_an_ignored_column_may_hold_anything_later():
    X = pets().assign(notes=np.nan, code=[f"pet-{row}" for row in range(N_ROWS)])
    model = fit(X)
    assert {"notes", "code"} <= model.report_.ignored_columns.keys()
    assert_array_equal(model.predict_proba(X.assign(notes="shy", code=7)), model.predict_proba(X))


def test_values_too_small_for_a_normal_float_are_as_good_as_any():
    X = np.random.default_rng(0).standard_normal((N_ROWS, 3)) + 4 * (TRUTH == "cat")[:, None]
    assert accuracy(fit(X * 1e-310)) > 0.95
