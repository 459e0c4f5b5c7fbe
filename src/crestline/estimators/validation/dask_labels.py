"""`parse_known_labels` for Dask input. The labeled rows are few, and are gathered."""

from functools import partial
from typing import Any

from numpy.typing import NDArray

from crestline.distributed.index.partition import concatenate_columns
from crestline.distributed.index.values import check_gathered_count
from crestline.distributed.runtime.chunks import InputChunks, collect_or_raise, read_chunk
from crestline.distributed.runtime.tasks import gather_results, map_partitions
from crestline.estimators.validation.inputs import ArrayInput, validate_weights
from crestline.estimators.validation.partial_labels import KnownLabels, parse_known_labels
from crestline.methods.backend import Arrays


def gather_known_labels(
    y: ArrayInput | None, chunks: InputChunks, weights: list[Any]
) -> KnownLabels:
    """Return what `parse_known_labels` gives for the whole of `y`. `weights` are by chunk."""
    if y is None:
        return parse_known_labels(None, 0)
    arguments = chunks.align_column(y, "y"), chunks.first_rows
    # The string "-1" means unknown only if no chunk has another marker.
    has_marker = any(
        collect_or_raise(map_partitions(read_chunk, *arguments, read=_has_marker), bool)
    )
    select = partial(_select_labeled_rows, has_marker=has_marker)
    selections = map_partitions(read_chunk, *arguments, weights, read=select)
    counts = collect_or_raise(selections, lambda selection: len(selection[0]))
    check_gathered_count(sum(counts), "labelled rows")
    rows, values, row_weights = concatenate_columns(gather_results(selections))
    return parse_known_labels(values, len(values), row_weights, has_marker)._replace(rows=rows)


def _has_marker(values: NDArray[Any], first_row: int) -> bool:
    return len(parse_known_labels(values, len(values), has_marker=True).rows) < len(values)


def _select_labeled_rows(
    values: NDArray[Any], first_row: int, weights: ArrayInput | None, has_marker: bool
) -> Arrays:
    known = parse_known_labels(
        values, len(values), validate_weights(weights, len(values)), has_marker
    )
    return first_row + known.rows, values[known.rows], known.weights
