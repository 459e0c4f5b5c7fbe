"""The report: one self-contained HTML file."""

import base64
import hashlib
import html
import json
import os
from pathlib import Path
from typing import Unpack

from crestline.atomic import write_atomically
from crestline.persistence.pipeline import Model
from crestline.visualization.report.assets import bundle_script, bundle_style
from crestline.visualization.report.data import ReportOptions, build_report_data

# The content security policy makes the browser block every request, and every other script.
_PAGE_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<main><p>Drawing the clusters… This needs JavaScript, and a browser from 2025 or later.</p></main>
<script type="application/json" id="data">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def report(model: Model, path: str | os.PathLike[str], **options: Unpack[ReportOptions]) -> Path:
    """Write a page that explains a model's clusters, and on which others can be selected.

    The page is one file, works offline and makes no request. It holds each row's position and
    the cells of `table`, so share it as you would share the data.

    Parameters
    ----------
    model : estimator or Pipeline
        Any fitted Crestline estimator, or a Pipeline that ends in one.
    path : str or path
        The HTML file to write.
    table : data frame or dict of columns, optional
        The fitted rows in their own units, with any other columns. It describes the clusters and
        the row under the pointer. The default is the fitted data.
    columns : list of str, optional
        The names of the columns drawn. A data frame's own names are the default.
    coordinates : array of shape (n_rows, n_columns), optional
        Where to draw the rows, such as a UMAP layout. The default is the fitted data.
    title : str, optional
        The name of the data.
    id_column : str, optional
        The column of `table` that names the rows, on the page and in the download. The default is
        the first column that is no feature and has no repeats.
    text_column : str, optional
        The column of `table` from which each cluster's keywords and examples come. The default is
        the one that was embedded.
    row_numbers : array of shape (n_rows,), optional
        The number of each fitted row. The default counts from 0.
    command : list of str, optional
        The words of a ``crestline cluster`` command that repeats the fit. The page adds the
        options for the clusters on screen, and ``-o`` if it is missing.
    data_note : str, optional
        What ``X`` is in the page's Python code, shown as a comment above it.
    notes : list of str, optional
        Sentences to show under the headline, such as which rows were left out.

    Returns
    -------
    Path
        The file written.

    Examples
    --------
    >>> import crestline, tempfile
    >>> from sklearn.datasets import make_blobs
    >>> model = crestline.DensityPeaks().fit(make_blobs(300, random_state=1)[0])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     crestline.report(model, f"{directory}/clusters.html").name
    'clusters.html'
    """
    with write_atomically(path) as temporary_path:
        data = build_report_data(model, **options)
        title = options.get("title")
        script = bundle_script() + "\nawait renderPage();\n"
        page = _PAGE_TEMPLATE.format(
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            title=html.escape(f"Clusters in {title}" if title else "Clusters"),
            style=bundle_style(),
            # Without "<", no cell can close the element that holds the data.
            data=json.dumps(data, allow_nan=False).replace("<", r"\u003c"),
            script=script,
        )
        temporary_path.write_text(page, encoding="utf-8", errors="replace", newline="\n")
    return Path(path)
