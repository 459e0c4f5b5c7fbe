"""Everything that the page or the widget shows, as JSON values. web/app.js reads it."""

import json
from collections.abc import Sequence
from typing import TypedDict, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from crestline.arrays import FloatArray, IntArray
from crestline.io.writers.delimited import escape_formulas
from crestline.neighbors.metrics import EARTH_RADIUS
from crestline.persistence.pipeline import Model
from crestline.preprocessing.frames import TableLike
from crestline.visualization.layout import Layout, compute_layout
from crestline.visualization.palette import PALETTE
from crestline.visualization.report.cells import encode_cells, find_id_column, format_cells
from crestline.visualization.report.encoding import JsonObject, encode_array, truncate_mantissas
from crestline.visualization.report.panels import build_panel
from crestline.visualization.report.profiles import encode_sample
from crestline.visualization.report.snippets import build_snippets
from crestline.visualization.result import ClusteringResult, extract_result
from crestline.visualization.table import (
    build_feature_table,
    check_column_name,
    read_table,
    sample_table,
)

# Cells are omitted from a page that would exceed this, so that it can be sent by e-mail.
BYTES_PER_MILLION_ROWS = 24_000_000
_CONFIDENCE_SCALE = 1000  # Three decimals, as the command writes.
_GRAPH_CAPTION = (
    "Similar rows are drawn together; the distances between groups, and their areas, mean little."
)


class ReportOptions(TypedDict, total=False):
    """The keywords of `crestline.report`, which documents them, and of `crestline.explore`."""

    table: TableLike | None
    columns: Sequence[str] | None
    coordinates: ArrayLike | None
    title: str | None
    id_column: str | None
    text_column: str | None
    row_numbers: ArrayLike | None
    command: Sequence[str] | None
    data_note: str | None
    notes: Sequence[str]


def build_report_data(model: Model, **options: Unpack[ReportOptions]) -> JsonObject:
    """Return the data of the page or the widget."""
    if unknown := sorted(options.keys() - ReportOptions.__optional_keys__):
        raise TypeError(
            f"Unexpected keyword argument {unknown[0]!r}; expected one of "
            f"{', '.join(sorted(ReportOptions.__optional_keys__))}."
        )
    table = options.get("table")
    columns = options.get("columns")
    coordinates = options.get("coordinates")
    id_column = options.get("id_column")
    notes = options.get("notes", ())
    result = extract_result(model)
    row_count = len(result.labels)
    fitted_columns = columns if coordinates is None else None
    if table is None:
        cells = build_feature_table(result, fitted_columns)
        feature_names = set(cells.column_names)
    else:
        cells = read_table(table, row_count)
        feature_names = {*result.get_feature_names(), *(columns if columns is not None else ())}
    check_column_name("id_column", id_column, cells)
    numbers = _validate_row_numbers(options.get("row_numbers"), row_count)
    sample = sample_table(result, cells, fitted_columns, options.get("text_column"))
    if id_column is None:
        id_column = find_id_column(cells, sample, feature_names)

    layouts = [compute_layout(result, columns, coordinates)]
    if layouts[0].kind == "graph":
        layouts.append(compute_layout(result, columns, projection="pca"))
    panel = build_panel(result.estimator)
    order = panel.cutter.drawing_order

    def encode_dots(rows: IntArray) -> JsonObject:
        return encode_array(np.flatnonzero(np.isin(order, rows)), is_delta=True)

    data: JsonObject = {
        "subtitle": " · ".join(
            filter(None, [options.get("title"), type(result.estimator).__name__])
        ),
        "notes": [notes] if isinstance(notes, str) else list(notes),
        "palette": PALETTE,
        "dots": {
            "rows": encode_array(order),
            "groups": encode_array(panel.cutter.row_groups[order], is_delta=True),
        },
        "layouts": [_encode_layout(layout, order) for layout in layouts],
        "rowNumbers": encode_array(numbers, is_delta=True),
        "classNames": result.class_names,
        "labeledDots": encode_dots(result.labeled_rows),
        "contradictedDots": encode_dots(result.contradicted_rows),
        "panel": panel.data,
        "cutter": panel.cutter.data,
        "flag": panel.flag,
        "sample": encode_sample(result, sample, panel.cutter),
        "snippets": build_snippets(
            result, panel.inferred_parameters, options.get("command"), options.get("data_note")
        ),
        "export": _encode_export(result, cells, id_column),
    }
    if layouts[0].kind != "map":
        data["sample"]["locationWeights"] = None
    byte_limit = BYTES_PER_MILLION_ROWS * max(row_count / 1e6, 1) - len(json.dumps(data))
    return data | {"table": encode_cells(cells, sample, id_column, feature_names, byte_limit)}


def _validate_row_numbers(row_numbers: ArrayLike | None, row_count: int) -> IntArray:
    numbers = np.arange(row_count) if row_numbers is None else np.asarray(row_numbers)
    if (
        numbers.shape != (row_count,)
        or numbers.dtype.kind not in "iu"
        or abs(numbers).max() >= 2**30
    ):
        raise ValueError(
            f"row_numbers must hold an integer under 2³⁰ for each of {row_count:,} fitted rows. "
            "Pass other names for the rows as a column of table."
        )
    return numbers


def _encode_layout(layout: Layout, drawing_order: IntArray) -> JsonObject:
    is_projected = layout.kind in ("linear", "graph")
    is_graph = layout.kind == "graph"
    is_map = layout.kind == "map"

    def encode_dimension(values: FloatArray, label: str) -> JsonObject:
        # Measured from the median, most rows keep their digits beside a far outlier.
        origin = float(np.median(values))
        scale = float(np.ptp(values)) or 1.0
        units = ((values[drawing_order] - origin) / scale).astype(np.float32)
        # A projection's values are not shown, and two layouts must fit in the bytes of one.
        units = truncate_mantissas(units, 12 if is_projected else 0)
        axis = {"label": label, "origin": origin, "scale": scale}
        return axis | {"units": encode_array(units), "isUnitless": is_graph or not label}

    x = encode_dimension(layout.x, layout.x_label) | {"isLongitude": is_map}
    y = encode_dimension(layout.y, layout.y_label) | {"isLatitude": is_map}
    return {
        "name": "Neighbour graph" if is_graph else "Principal components",
        "caption": _GRAPH_CAPTION if is_graph else None,
        "x": x,
        "y": y,
        "aspect": layout.aspect and layout.aspect * y["scale"] / x["scale"],
        "isProjected": is_projected,
        "earthRadius": EARTH_RADIUS if is_map else None,
    }


def _encode_export(result: ClusteringResult, cells: pa.Table, id_column: str | None) -> JsonObject:
    """Encode the parts of the download, with formulas escaped by the command's own rule."""
    header = ["row", "confidence", "cluster"] if result.class_names else ["row", "cluster"]
    formula_rows = np.empty(0, int)
    if id_column is not None:
        header.insert(1, "id" if id_column in ("", *header) else id_column)
        ids = format_cells(cells[id_column])
        formula_rows = pc.indices_nonzero(pc.not_equal(escape_formulas(ids), ids)).to_numpy()
    data = {
        "header": escape_formulas(pa.array(header)).to_pylist(),
        "formulaIdRows": encode_array(formula_rows, is_delta=True),
    }
    if result.class_names:
        confidence = np.round(result.estimator.confidence_ * _CONFIDENCE_SCALE).astype(int)
        data["classNames"] = escape_formulas(pa.array(result.class_names)).to_pylist()
        data |= {"confidence": encode_array(confidence), "confidenceScale": _CONFIDENCE_SCALE}
    return data
