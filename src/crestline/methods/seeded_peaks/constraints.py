"""Must-link and cannot-link pairs of rows, and the errors for pairs that contradict each other."""

from itertools import pairwise
from string.templatelib import Template
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from crestline.arrays import IntArray
from crestline.errors import DataError

_MAX_PAIRS_IN_MESSAGE = 20


class Constraints(NamedTuple):
    """Pairs of *endpoints*. Equal rows are one endpoint, unless their labels differ."""

    nodes: IntArray  # Of each endpoint.
    labels: IntArray  # The class that labels give each endpoint, or -1.
    groups: IntArray  # Endpoints that must-links join are one group.
    must_links: IntArray  # Shape (n_pairs, 2).
    cannot_links: IntArray
    must_link_rows: IntArray  # The same pairs as input rows.
    cannot_link_rows: IntArray

    def get_group_labels(self) -> IntArray:
        """Return the class that labels give each group, or -1."""
        group_labels = np.full(self.groups.max(initial=-1) + 1, -1)
        np.maximum.at(group_labels, self.groups, self.labels)
        return group_labels

    def count_violations(self, labels: IntArray) -> int:
        """Return the number of pairs that fail if the endpoints have these `labels`."""
        separated = np.not_equal(*labels[self.must_links].T)
        return int(separated.sum() + np.equal(*labels[self.cannot_links].T).sum())


def build_constraints(
    must_link_rows: IntArray,
    cannot_link_rows: IntArray,
    points: IntArray,
    labels: IntArray,
    class_names: list[object],
) -> Constraints:
    """Group the pairs, or raise `DataError` with pairs that contradict each other.

    `points` and `labels` have an entry for each row of the pairs, flattened, must-links first.
    """
    base = len(class_names) + 1
    keys, endpoints = np.unique(points.astype(np.int64) * base + labels + 1, return_inverse=True)
    must_links, cannot_links = np.split(endpoints.reshape(-1, 2), [len(must_link_rows)])
    groups = connected_components(_create_adjacency(must_links, len(keys)), directed=False)[1]
    constraints = Constraints(
        keys // base,
        keys % base - 1,
        groups,
        must_links,
        cannot_links,
        must_link_rows,
        cannot_link_rows,
    )
    _check_consistency(constraints, class_names)
    return constraints


def create_infeasibility_error(
    constraints: Constraints, indices: IntArray, class_count: int, is_proven: bool
) -> DataError:
    """Return the error for the cannot-links at `indices`, which need more classes."""
    groups = constraints.groups[constraints.cannot_links[indices]]
    is_involved = np.isin(constraints.groups[constraints.must_links[:, 0]], groups)
    message = t"{'cannot_link':parameter} "
    message += _format_pairs(constraints.cannot_link_rows[np.sort(indices)])
    if is_involved.any():
        message += t", with {'must_link':parameter} "
        message += _format_pairs(constraints.must_link_rows[is_involved]) + t","
    outcome = "cannot all hold" if is_proven else "could not all be met within the time limit"
    noun = "class" if class_count == 1 else "classes"
    condition = " and those rows' labels" * bool(
        (constraints.get_group_labels()[groups] >= 0).any()
    )
    return DataError(
        message + t" {outcome} with the {class_count} {noun} in {'y':parameter}{condition}. "
        t"Drop a pair, label a row of another class, or pass {'discover':parameter}=True."
    )


def _create_adjacency(pairs: IntArray, node_count: int) -> csr_array:
    return csr_array((np.ones(len(pairs)), tuple(pairs.T.astype(np.int32))), (node_count,) * 2)


def _check_consistency(constraints: Constraints, class_names: list[object]) -> None:
    labels = constraints.labels
    group_labels = constraints.get_group_labels()
    if len(
        conflicts := np.flatnonzero((labels >= 0) & (labels != group_labels[constraints.groups]))
    ):
        start = conflicts[0]
        stop = _find_labeled_endpoint(constraints, start)
        raise DataError(
            _format_chain(constraints, start, stop)
            + t" joins a row labelled {class_names[labels[start]]!r} to one labelled "
            t"{class_names[labels[stop]]!r}. Drop a pair, or change a label."
        )
    first, second = constraints.groups[constraints.cannot_links].T
    has_equal_labels = (group_labels[first] >= 0) & (group_labels[first] == group_labels[second])
    conflicts = np.append(np.flatnonzero(first == second), np.flatnonzero(has_equal_labels))
    if not len(conflicts):
        return
    index = conflicts[0]
    start, stop = constraints.cannot_links[index]
    rows = constraints.cannot_link_rows[index]
    message = t"{'cannot_link':parameter} " + _format_pairs(rows[None]) + t" cannot hold: "
    if rows[0] == rows[1]:
        message += t"a row cannot differ from itself"
    elif start == stop:
        message += t"those rows are equal, and equal rows share a class"
    elif first[index] == second[index]:
        message += _format_chain(constraints, start, stop) + t" joins those rows"
    else:
        message += t"both rows have the label {class_names[group_labels[first[index]]]!r}"
        for endpoint in start, stop:
            if labels[endpoint] < 0:
                source = _find_labeled_endpoint(constraints, endpoint)
                message += t", by way of " + _format_chain(constraints, endpoint, source)
    raise DataError(message + t". Drop a pair, or change a label.")


def _find_labeled_endpoint(constraints: Constraints, endpoint: int) -> int:
    """Return the endpoint that gives the group of `endpoint` its class."""
    is_member = constraints.groups == constraints.groups[endpoint]
    return int(np.where(is_member, constraints.labels, -2).argmax())


def _format_chain(constraints: Constraints, start: int, stop: int) -> Template:
    """List the fewest must-links that lead from one endpoint to another."""
    adjacency = _create_adjacency(constraints.must_links, len(constraints.nodes))
    predecessors = breadth_first_order(adjacency, stop, directed=False)[1]
    path = [start]
    while path[-1] != stop:
        path.append(predecessors[path[-1]])
    radix = np.array([len(constraints.nodes), 1])
    keys, first = np.unique(np.sort(constraints.must_links, axis=1) @ radix, return_index=True)
    steps = np.searchsorted(keys, np.sort(list(pairwise(path)), axis=1) @ radix)
    return t"{'must_link':parameter} " + _format_pairs(constraints.must_link_rows[first[steps]])


def _format_pairs(pairs: IntArray) -> Template:
    text = t""
    for position, (first, second) in enumerate(pairs[:_MAX_PAIRS_IN_MESSAGE].tolist()):
        text += t"{', ' * bool(position)}({first:row}, {second:row})"
    hidden_count = len(pairs) - _MAX_PAIRS_IN_MESSAGE
    return text + t" and {hidden_count:,} more" if hidden_count > 0 else text
