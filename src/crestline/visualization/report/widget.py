"""The report as a notebook widget."""

from typing import TYPE_CHECKING, Unpack

from crestline.persistence.pipeline import Model
from crestline.visualization.report.data import ReportOptions, build_report_data

if TYPE_CHECKING:
    from crestline.visualization.report.explorer import Explorer


def explore(model: Model, **options: Unpack[ReportOptions]) -> Explorer:
    """Show a model's clusters in a notebook, select others, and read them back in Python.

    Requires anywidget, which the ``notebook`` extra installs. `model` itself is never changed.

    Parameters
    ----------
    model : estimator or Pipeline
        Any fitted Crestline estimator, or a Pipeline that ends in one.
    **options
        `table`, `columns`, `coordinates` and the other keywords of `crestline.report`.

    Returns
    -------
    Explorer
        A widget. Its `labels`, `center_indices` and `model` follow what is on screen, and its
        `cut` holds the arguments of ``recut`` that give them.

    Examples
    --------
    >>> import crestline
    >>> from sklearn.datasets import make_blobs
    >>> model = crestline.DensityPeaks(3).fit(make_blobs(300, random_state=1)[0])
    >>> view = crestline.explore(model)  # As a cell's last line, `view` shows it.
    >>> view.cut, len(view.center_indices), view.labels.shape
    ({}, 3, (300,))
    """
    try:
        from crestline.visualization.report.explorer import Explorer
    except ModuleNotFoundError as error:
        raise ImportError(
            "crestline.explore requires anywidget: install Crestline with its `notebook` extra. "
            "crestline.report writes the same page to a file without it."
        ) from error
    return Explorer(model, build_report_data(model, **options))
