"""must_link and cannot_link."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score
from support.samples import make_lattice, make_three_groups

from crestline import SeededPeaks

X, GROUPS = make_three_groups()
ORDER = np.argsort(GROUPS, kind="stable")
X = X[ORDER]
GROUPS = GROUPS[ORDER]  # Rows from 0, from 150 and from 250.


def label_rows(rows=300, **classes):
    y = [None] * rows
    for name, row in classes.items():
        y[row] = name
    return y


def satisfies_pairs(labels, must, cannot):
    return all(labels[a] == labels[b] for a, b in must) and all(
        labels[a] != labels[b] for a, b in cannot
    )


def test_must_link_propagates_a_label_to_a_whole_cluster():
    for row, name in (5, "a"), (155, "b"):
        result = SeededPeaks().fit_predict(X, label_rows(a=0, b=150), must_link=[(row, 260)])
        assert_array_equal(result, np.array(["a", "b", name])[GROUPS])


def test_cannot_link_reassigns_a_whole_cluster():
    for row, name in (0, "b"), (150, "a"):
        result = SeededPeaks().fit_predict(X, label_rows(a=0, b=150), cannot_link=[(row, 260)])
        assert_array_equal(result, np.array(["a", "b", name])[GROUPS])


def test_without_labels_the_classes_are_the_clusters():
    model = SeededPeaks().fit(X, must_link=[(0, 1)], cannot_link={(0, 200)})
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.transduction_, GROUPS)


def test_must_link_merges_clusters():
    result = SeededPeaks().fit_predict(X, must_link=np.array([[10, 260]], np.uint16))
    assert_array_equal(result, GROUPS == 1)


def test_cannot_link_splits_a_cluster_between_its_rows():
    cloud = np.random.default_rng(0).standard_normal((600, 2)) * [1.8, 1]
    ends = [np.linalg.norm(cloud - [x, 0], axis=1).argmin() for x in (-2, 2)]
    assert SeededPeaks().fit(cloud, must_link=[(0, 1)]).n_clusters_ == 1
    model = SeededPeaks().fit(cloud, cannot_link=[ends])
    assert model.n_clusters_ == 2
    assert np.mean((model.labels_ == model.labels_[ends[1]]) == (cloud[:, 0] > 0)) > 0.75


@pytest.mark.parametrize("with_labels", [False, True])
def test_thousands_of_pairs_hold_among_overlapping_clusters(with_labels):
    rng = np.random.default_rng(0)
    truth = np.arange(3000) % 4
    points = 4.5 * make_lattice(2, 2)[truth] + rng.standard_normal((3000, 2))
    pairs = rng.integers(0, 3000, (3000, 2))
    same = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    y = np.where(np.arange(3000) < 8, truth, -1) if with_labels else None
    model = SeededPeaks().fit(points, y, pairs[same], pairs[~same])
    assert satisfies_pairs(model.labels_, pairs[same], pairs[~same])
    assert model.n_clusters_ == 4
    assert adjusted_rand_score(truth, model.labels_) > 0.93
    assert_array_equal(model.predict(points), model.transduction_)
    assert_array_equal(model.label_distributions_.argmax(axis=1), model.labels_)

    order = rng.permutation(3000)
    moved = np.argsort(order)[pairs][::-1, ::-1]
    refitted = SeededPeaks().fit(
        points[order], y if y is None else y[order], moved[same[::-1]], moved[~same[::-1]]
    )
    assert_array_equal(refitted.labels_, model.labels_[order])


def test_clique_of_cannot_links_creates_a_class_for_each_row():
    cannot = list(itertools.combinations(range(0, 300, 25), 2))
    model = SeededPeaks().fit(X, cannot_link=cannot)
    assert satisfies_pairs(model.labels_, [], cannot)
    assert model.n_clusters_ == 12


@pytest.mark.parametrize(
    ("y", "must", "cannot", "message"),
    [
        (
            None,
            [(1, 2), (8, 9), (3, 2)],
            [(1, 3)],
            "(1, 3) cannot hold: must_link (1, 2), (3, 2) j",
        ),
        (None, [], [(4, 4)], "(4, 4) cannot hold: a row cannot differ from itself"),
        (
            label_rows(a=0, b=9),
            [(0, 5), (5, 9)],
            [],
            "(0, 5), (5, 9) joins a row labelled 'a' to one",
        ),
        (label_rows(a=0, b=9), [(0, 5)], [(0, 7), (5, 0)], "(5, 0) cannot hold: must_link (0, 5)"),
        (["a"] * 2 + [None] * 298, [(0, 5)], [(5, 1)], "label 'a', by way of must_link (0, 5)"),
        (
            label_rows(a=0, b=150),
            [(3, 4)],
            [(1, 2), (2, 3), (2, 200), (4, 1), (7, 8)],
            "cannot_link (1, 2), (2, 3), (4, 1), with must_link (3, 4), cannot all hold with the 2",
        ),
    ],
)
def test_contradiction_error_names_the_pairs(y, must, cannot, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        SeededPeaks().fit(X, y, must, cannot)


def test_equal_rows_differ_only_by_their_labels():
    points = np.vstack([X, X[:1]])
    with pytest.raises(ValueError, match=r"\(0, 300\) cannot hold: those rows are equal"):
        SeededPeaks().fit(points, cannot_link=[(0, 300)])
    result = SeededPeaks().fit_predict(points, label_rows(301, a=0, b=300), cannot_link=[(0, 300)])
    assert result[[0, 300]].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("pairs", "error", "message"),
    [
        ((1, 2), ValueError, "shape is"),
        ([(1, 2), (3,)], ValueError, "differ in length"),
        ([(1.5, 2)], TypeError, "float64"),
        ([(1, 300)], ValueError, r"\(1, 300\).*0 to 299"),
        ([(-1, 3)], ValueError, r"\(-1, 3\)"),
        ([(7, 3)], ValueError, "sample_weight is 0"),
    ],
)
def test_invalid_pairs_raise(pairs, error, message):
    with pytest.raises(error, match=f"must_link.*{message}"):
        SeededPeaks().fit(X, must_link=pairs, sample_weight=np.arange(300) != 7)


PAIRS = st.lists(
    st.tuples(st.integers(0, 6), st.integers(0, 6)).filter(lambda p: p[0] != p[1]), max_size=9
)


@given(
    must=PAIRS.map(lambda p: p[:3]), cannot=PAIRS, classes=st.integers(1, 3), discover=st.booleans()
)
def test_pairs_hold_whenever_enumeration_finds_a_solution(must, cannot, classes, discover):
    points = X[::43]
    y = np.where(np.arange(7) < classes, np.arange(7), -1)
    # With classes to spare, the finest partition that the must-links allow is as good as any.
    finest = list(range(7))
    for a, b in must * 3:
        finest[a] = finest[b] = min(finest[a], finest[b])
    assignments = [finest] if discover else itertools.product(range(classes), repeat=7)
    possible = any(
        list(assignment[:classes]) == list(range(classes))
        and satisfies_pairs(assignment, must, cannot)
        for assignment in assignments
    )
    model = SeededPeaks(discover=discover)
    if possible:
        result = model.fit_predict(points, y, must_link=must, cannot_link=cannot)
        assert satisfies_pairs(result, must, cannot)
        assert_array_equal(result[:classes], y[:classes])
        assert_array_equal(np.unique(result), model.classes_)
    else:
        with pytest.raises(ValueError, match=r"_link \(\d, \d\)"):
            model.fit(points, y, must, cannot)
