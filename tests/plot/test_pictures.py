import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from hardcase import AutoClassifier, plot
from hardcase.active import ActiveLearner, RandomQuery
from hardcase.ensemble import BiasVariance, RandomForestClassifier
from hardcase.semi_supervised import LabelSpreading
from hardcase.svm import SVC
from hardcase.transfer import LocallyWeightedEnsemble
from hardcase.tree import DecisionTreeClassifier, DecisionTreeRegressor

X, TRUTH = make_blobs(90, centers=[(-4, 0), (4, 0), (0, 6)], random_state=0)
FEW = np.where(np.arange(90) < 12, TRUTH, -1)
COLORS = mpl.colors.to_rgba_array(["C0", "C1", "C2"])[:, :3]
ODD = ["$5 to $10", "_a$\\frac{$", "<b>\x00\n\x1b&"]
SHOWN = ["$5 to $10", "_a$\\frac{$", r"<b>\x00\n\x1b&"]


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rendered_text(ax):
    """The lines of text in the SVG, which has to be well formed."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.BytesIO(), format="svg")
    return [node.text for node in ElementTree.fromstring(file.getvalue()).iter("{http://www.w3.org/2000/svg}text")]


def ensemble():
    shifted = np.r_[X + np.array([3, 0]), X - [0, 3], X]
    model = LocallyWeightedEnsemble([SVC()], KMeans(3), threshold=0.9, random_state=0)
    return model.fit(shifted, np.r_[TRUTH, TRUTH, [-1] * 90], np.repeat([0, 1, -1], 90))


def learner(seed=0, budget=30):
    return ActiveLearner(LogisticRegression(), X, None, RandomQuery(), seed).run(TRUTH.item, budget)


class Recorder(ClassifierMixin, BaseEstimator):
    classes_ = np.array([0, 1])

    def fit(self, X=None, y=None):
        self.fitted_ = True
        return self

    def predict(self, X):
        self.seen = X
        return np.zeros(len(X), int)


@pytest.mark.parametrize("model", [LabelSpreading().fit(X, FEW), SVC().fit(X, TRUTH)], ids=["soft", "hard"])
def test_each_row_lies_in_the_colour_of_its_prediction(model, ax):
    assert plot.decision_regions(model, X, FEW, resolution=60, ax=ax) is ax
    left, right, bottom, top = ax.images[0].get_extent()
    across, up = ((X - [left, bottom]) / [right - left, top - bottom] * 60).astype(int).T
    np.testing.assert_allclose(ax.images[0].get_array()[up, across, :3], COLORS[model.predict(X)])
    unlabelled, labelled = ax.collections
    np.testing.assert_array_equal(unlabelled.get_offsets(), X[12:])
    np.testing.assert_allclose(labelled.get_facecolors()[:, :3], COLORS[TRUTH[:12]])
    assert legend(ax) == ["0", "1", "2", "unlabelled"]


def test_minus_one_is_a_class_if_the_model_says_so_and_new_classes_are_shown(ax):
    known = TRUTH < 2
    plot.decision_regions(SVC().fit(X[known], TRUTH[known] - 1), X, TRUTH - 1, resolution=5, ax=ax)
    assert legend(ax) == ["-1", "0", "1"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_slice_holds_other_columns_at_typical_values(frame, ax):
    columns = {"a": [1, 2, 3, 4], "kind": [None, "x", "y", "y"], "size": [9.0, np.nan, 1, 5], "b": [0.0, 1, np.nan, 3]}
    plot.decision_regions(model := Recorder().fit(), frame(columns), columns=["b", 0], resolution=3, ax=ax)
    assert isinstance(model.seen, frame)
    assert list(model.seen.columns) == list(columns)
    assert (set(model.seen["kind"]), set(model.seen["size"])) == ({"y"}, {5})
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "a")
    assert ax.collections[0].get_offsets().tolist() == [[0, 1], [1, 2], [3, 4]]


def test_a_slice_of_a_list_with_a_constant_column(ax):
    rows = [[1, 7, "x", 3], [2, 7, "y", 1], [3, 7, "y", 2]]
    plot.decision_regions(model := Recorder().fit(), rows, columns=(0, 1), resolution=2, ax=ax)
    assert model.seen[:, 2:].tolist() == [["y", 2]] * 4
    assert ax.get_ylim()[0] < 7 < ax.get_ylim()[1]


def test_the_graph_has_each_edge_once_and_greys_the_unreached(ax):
    with pytest.warns(UserWarning, match="no label reaches"):
        model = LabelSpreading(n_neighbors=5).fit(X, y := np.where(FEW == 2, -1, FEW))
    edges, nodes, labelled = plot.graph(model, y, ax=ax).collections
    expected = {(*X[i], *X[j]) for i, j in zip(*model.affinity_matrix_.nonzero(), strict=True) if i < j}
    assert sorted(tuple(each.ravel()) for each in edges.get_segments()) == sorted(expected)
    fills = nodes.get_facecolors()[:, :3]
    np.testing.assert_allclose(fills[TRUTH < 2], COLORS[TRUTH[TRUTH < 2]])
    assert np.ptp(fills[TRUTH == 2]) == 0
    np.testing.assert_array_equal(labelled.get_offsets(), X[y >= 0])
    assert legend(ax) == ["0", "1", "labelled", "not reached"]


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [1, 2, 6])
def test_rows_of_any_width_are_laid_out(hold, width, ax):
    model = LabelSpreading(n_neighbors=40).fit(hold(np.tile(X, 3)[:, :width]), FEW)
    edges, nodes, _ = plot.graph(model, max_edges=50, ax=ax).collections
    assert len(edges.get_segments()) == 50
    np.testing.assert_allclose(np.var(nodes.get_offsets(), axis=0).sum(), np.tile(X, 3)[:, :width].var(axis=0).sum())


def test_a_dense_graph_in_a_pipeline_shows_its_heaviest_edges_and_no_class_is_grey(ax):
    model = make_pipeline(None, LabelSpreading("rbf")).fit(X, np.arange(90) % 10)
    edges = plot.graph(model, max_edges=40, ax=ax).collections[0].get_segments()
    np.testing.assert_allclose(sorted(np.linalg.norm(a - b) for a, b in edges), np.sort(pdist(X))[:40])
    assert min(np.ptp(key.get_color()) for key in ax.get_legend().legend_handles) > 0.1


@pytest.mark.parametrize("n_copies", [1, 3])
def test_an_auto_classifier_is_drawn_whatever_its_columns(n_copies, ax):
    table = pd.DataFrame(np.tile(X, n_copies)).add_prefix("x")
    table = table.assign(kind=np.array(list("pqr"))[TRUTH]) if n_copies > 1 else table
    model = AutoClassifier(unlabeled=-1, random_state=0).fit(table, FEW)
    edges, nodes, labelled = plot.graph(model, FEW, ax=ax).collections
    assert len(edges.get_segments()) >= 5 * len(X)
    np.testing.assert_allclose(np.abs(nodes.get_offsets()), np.abs(model.embedding_[:, :2]), atol=1e-4)
    np.testing.assert_allclose(nodes.get_facecolors()[FEW >= 0, :3], COLORS[FEW[FEW >= 0]])
    assert (len(labelled.get_offsets()), ax.get_xlabel()) == (np.sum(FEW >= 0), "principal component 1")
    with pytest.raises(ValueError, match="must have had unlabelled rows"):
        plot.graph(model.fit(table, TRUTH))


def test_small_thresholds_and_values_keep_their_digits(ax):
    plot.tree(DecisionTreeRegressor().fit([[0], [0.00026]], [0, 0.000042]), decimals=1, ax=ax)
    assert {"feature_0 <= 0.00013", "0.000042 of 1 row"} <= {text.get_text() for text in ax.texts}


def test_a_precomputed_graph_needs_positions(ax):
    model = LabelSpreading(kernel="precomputed").fit(np.eye(3, k=-1), [0, -1, 1])
    with pytest.raises(ValueError, match="positions must be given"):
        plot.graph(model)
    assert len(plot.graph(model, positions=X[:3], ax=ax).collections[0].get_segments()) == 2


def test_a_tree_states_its_conditions_and_leaves(ax):
    table = pd.DataFrame({"dish": ["tea", "milk", "soup", "tea"]})
    plot.tree(DecisionTreeClassifier().fit(table, ["hot", "cold", "hot", "hot"]), ax=ax)
    texts = {text.get_text(): text.get_position()[1] for text in ax.texts}
    lines = ["dish in {'milk'}", "cold: 100% of 1 row", "dish not in {'milk'}", "hot: 100% of 3 rows"]
    assert sorted(texts, key=texts.get) == lines


@pytest.mark.parametrize(("depth", "is_given"), [(0, False), (3, False), (5, False), (5, True)])
@pytest.mark.parametrize("kind", ["classes", "values", "projections"])
def test_the_text_of_a_tree_fits_and_never_overlaps(kind, depth, is_given, ax):
    digits = load_digits(return_X_y=True)
    if kind == "projections":
        model = RandomForestClassifier(1, features_per_projection=3, random_state=0).fit(*digits).estimators_[0]
    else:
        model = (DecisionTreeClassifier if kind == "classes" else DecisionTreeRegressor)(random_state=0).fit(*digits)
    ax = plot.tree(model, max_depth=depth, ax=ax if is_given else None)
    ax.figure.draw_without_rendering()
    boxes = [each.get_window_extent() for each in [*ax.texts, ax.get_legend()] if each]
    pyplot.close("all")
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert any(text.get_text().endswith("rows …") for text in ax.texts)


def test_curves_are_the_learners_own_and_bands_span_their_runs(ax):
    runs = [learner(0), learner(1, budget=20)]
    plot.learning_curves({"one": runs[0], "both": runs}, X, TRUTH, scoring="f1_macro", n_points=99, ax=ax)
    first, second = (
        dict(zip(*run.learning_curve(X, TRUTH, scoring="f1_macro", n_points=99), strict=True)) for run in runs
    )
    assert dict(ax.lines[0].get_xydata()) == first
    assert dict(ax.lines[1].get_xydata()) == {n: (first[n] + second[n]) / 2 for n in first.keys() & second}
    (band,) = ax.collections
    assert {y for x, y in band.get_paths()[0].vertices if x == 20} == {first[20], second[20]}


def test_bias_and_variance_are_drawn_to_scale(ax):
    plot.bias_variance({1: BiasVariance(5, 4, 2), None: BiasVariance(*np.array([[2, 4], [0, 2], [3, 3]]))}, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == [4, 1, 2, 3]
    assert ax.lines[0].get_xdata().tolist() == [5, 3]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["1", "None"]


def test_local_weights_show_the_heaviest_member_or_a_chosen_one(ax):
    model = ensemble()
    rows, rings = plot.local_weights(model, X, ax=ax).collections
    inks, lean = 1 - rows.get_facecolors()[:, :3], model.weights_ @ [-1, 1]
    assert set(np.sign(lean)) >= {-1, 1}
    hues = (1 - COLORS)[(lean > 0).astype(int)]
    np.testing.assert_allclose(np.cross(inks, hues)[lean != 0], 0, atol=1e-12)
    np.testing.assert_array_equal(rings.get_edgecolors()[:, 3], model.adjusted_)
    one = plot.local_weights(model, X, member=1, ax=Figure().subplots())
    np.testing.assert_allclose(one.collections[0].get_array(), model.weights_[:, 1])


def odd_pictures():
    table, y = pd.DataFrame(X, columns=ODD[:2]), np.array(ODD, object)[TRUTH]
    model = LabelSpreading().fit(table, y)
    yield lambda ax: plot.decision_regions(model, table, y, resolution=5, ax=ax), SHOWN
    yield lambda ax: plot.graph(model, y, ax=ax), SHOWN
    yield lambda ax: plot.tree(DecisionTreeClassifier().fit(table, y), ax=ax), SHOWN
    yield lambda ax: plot.learning_curves(dict.fromkeys(ODD, learner()), X, TRUTH, n_points=2, ax=ax), SHOWN
    yield lambda ax: plot.bias_variance(dict.fromkeys(ODD, BiasVariance(3, 2, 1)), ax=ax), SHOWN
    yield lambda ax: plot.local_weights(ensemble(), X, names=ODD[1:], ax=ax), SHOWN[1:]
    yield lambda ax: plot.local_weights(ensemble(), X, names=ODD[1:], member=0, ax=ax), [f"weight of {SHOWN[1]}"]
    yield lambda ax: plot.bias_variance({"x" * 10**6: BiasVariance(3, 2, 1)}, ax=ax), ["x" * 39 + "…"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("draw", "expected"), list(odd_pictures()))
def test_names_stay_text(draw, expected, ax):
    assert set(expected) <= set(rendered_text(draw(ax)))


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.decision_regions(SVC(), X), NotFittedError, "not fitted"),
        (lambda: plot.decision_regions(DecisionTreeRegressor().fit(X, TRUTH), X), TypeError, "be a classifier"),
        (lambda: plot.decision_regions(Recorder().fit(), np.c_[X, X]), ValueError, "two of the 4 columns"),
        (lambda: plot.decision_regions(Recorder().fit(), X, columns=[0, 0]), ValueError, "two of the 2 columns"),
        (lambda: plot.decision_regions(Recorder().fit(), [["a", 1]]), ValueError, "must hold numbers to be axes"),
        (lambda: plot.decision_regions(Recorder().fit(), X * np.nan), ValueError, "a value in both"),
        (lambda: plot.decision_regions(Recorder().fit(), sparse.csr_array(X)), TypeError, "must be dense"),
        (lambda: plot.decision_regions(Recorder().fit(), X, TRUTH[1:]), ValueError, "90 rows and 89 labels"),
        (lambda: plot.graph(SVC()), TypeError, "graph classifier"),
        (lambda: plot.graph(LabelSpreading()), NotFittedError, "not fitted"),
        (lambda: plot.graph(LabelSpreading().fit(X, FEW), positions=X[1:]), ValueError, r"shape \(90, 2\)"),
        (lambda: plot.tree(RandomForestClassifier()), TypeError, "must be a tree"),
        (lambda: plot.tree(DecisionTreeRegressor().fit(np.c_[:999], np.r_[:999]), max_depth=None), ValueError, "256"),
        (lambda: plot.learning_curves([learner()] * 0, X, TRUTH), TypeError, "must be an ActiveLearner"),
        (lambda: plot.learning_curves(learner(budget=1), X, TRUTH), ValueError, "must have a model"),
        (lambda: plot.bias_variance(BiasVariance(3, 2, 1)), TypeError, "must be a dict"),
        (lambda: plot.bias_variance({1: BiasVariance(3, 2, 1)}, ax=Figure()), TypeError, "one matplotlib Axes"),
        (lambda: plot.local_weights(ensemble(), X, names=["a"]), ValueError, "each of the 2 members"),
        (lambda: plot.local_weights(ensemble(), X, member=2), ValueError, "member must be at most 1"),
    ],
)
def test_bad_input_is_named_and_opens_no_figure(draw, error, message):
    before = pyplot.get_fignums()
    with pytest.raises(error, match=message):
        draw()
    assert pyplot.get_fignums() == before


def test_without_matplotlib_the_import_names_the_extra():
    script = "import sys; sys.modules['matplotlib'] = None; import hardcase.plot"
    assert (
        'pip install "hardcase[plot]"'
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
