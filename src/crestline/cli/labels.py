"""Interpreting a column of class labels that a person typed, and scoring against one."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import IntArray
from crestline.io.cells import is_missing
from crestline.io.messages import format_count, format_list, quote_text
from crestline.io.table import normalize_name

# With at least as many empty cells, these are classes (North America, no symptom, -1 of ±1).
# Otherwise they are how R and scikit-learn mark an unknown class.
_AMBIGUOUS_CELLS = {"na", "none", "nil", "missing", "-", "-1", "-1.0"}
_MAX_SPELLING_WARNINGS = 20

type LabelArray = NDArray[np.object_]  # Of str, with "" for an unlabeled row.


def interpret_labels(
    column_name: str, cell_counts: Mapping[str, int], warnings: list[str], is_truth: bool = False
) -> dict[str, str]:
    """Return the label of each distinct cell, or "" for none. Append doubts to `warnings`."""
    filled = {cell: count for cell, count in cell_counts.items() if cell.strip()}
    empty_count = sum(cell_counts.values()) - sum(filled.values())
    # One class and the unknown would be nothing to score against.
    is_binary_truth = is_truth and len(filled) == 2

    def is_label(cell: str) -> bool:
        if cell.strip().lower() in _AMBIGUOUS_CELLS:
            return is_binary_truth or empty_count >= filled[cell]
        return not is_missing(cell)

    labeled = {cell: count for cell, count in filled.items() if is_label(cell)}
    if unknown := [quote_text(cell) for cell in filled if cell not in labeled]:
        warnings.append(
            f"In {quote_text(column_name)}, {format_list(unknown)} is taken to mean no label."
        )
    warnings += _describe_similar_spellings(labeled)[:_MAX_SPELLING_WARNINGS]
    return {cell: cell.strip() if cell in labeled else "" for cell in cell_counts}


def _describe_similar_spellings(cell_counts: Mapping[str, int]) -> list[str]:
    """Point out spellings that may be one class. They stay apart: AA and Aa are two genotypes."""
    groups = defaultdict(list)
    for cell in cell_counts:
        groups[re.sub(r"[\s_]|(?<=\w)-(?=\w)|(?<=\d)\.0+$", "", normalize_name(cell))].append(cell)
    warnings = []
    for cells in (cells for cells in groups.values() if len(cells) > 1):
        spellings = " and ".join(
            f"{quote_text(cell)} ({format_count(cell_counts[cell], 'row')})" for cell in cells[:6]
        )
        outcome = (
            "Spaces at the ends are dropped, so they are one class."
            if len({cell.strip() for cell in cells}) == 1
            else "They are separate classes; if they are one, spell them alike."
        )
        warnings.append(f"The labels {spellings} differ only in case or spacing. {outcome}")
    return warnings


def score_against_truth(
    truth: LabelArray, labels: IntArray, predicted_classes: LabelArray | None
) -> tuple[dict[str, Any], str]:
    """Return the scores of `labels` on the rows that have a true class, and a sentence of them.

    All arrays have shape (n_rows,). `predicted_classes` has "" for a row whose label was given.
    """
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    rows = truth != ""
    classes, codes = np.unique(truth[rows].astype(str), return_inverse=True)
    rand_index = float(adjusted_rand_score(codes, labels[rows]))
    information = float(normalized_mutual_info_score(codes, labels[rows]))
    scores = {
        "rows": len(codes),
        "adjusted_rand_index": rand_index,
        "normalized_mutual_information": information,
    }
    sentence = (
        f"({format_count(len(classes), 'class')}, {format_count(len(codes), 'row')}): adjusted "
        f"Rand index {rand_index:.3f}, normalised mutual information {information:.3f}"
    )
    if predicted_classes is not None and (rows := rows & (predicted_classes != "")).any():
        # pandas writes 1 as 1.0 in a column that has missing values.
        normalize = np.frompyfunc(lambda label: re.sub(r"^(-?\d+)\.0+$", r"\1", label), 1, 1)
        is_correct = normalize(predicted_classes[rows]) == normalize(truth[rows])
        scores["accuracy"] = float(is_correct.mean())
        sentence += f"; {scores['accuracy']:.1%} of the unlabelled rows are right"
    return scores, sentence
