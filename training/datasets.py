"""Reading the labelled public data sets."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pyarrow import csv

from crestline import TableEncoder
from crestline.arrays import FloatArray, IntArray

# Sets with the same name in two collections hold the same rows, and so do these.
_ALIASES = {"digits": "optdigits"}


class Dataset(NamedTuple):
    collection: str  # "shapes", "wide" or "tables".
    name: str
    points: FloatArray
    labellings: list[IntArray]  # All equally valid. Label 0 marks noise.

    @property
    def source(self) -> str:
        """Sets with the same source belong to the same cross-validation fold."""
        return _ALIASES.get(self.name, self.name)


def read_datasets(directory: Path) -> Iterator[Dataset]:
    """Yield the sets under `quality/`, `wide/` and `tables/labelled/`."""
    for path in sorted(directory.glob("quality/*/*.data.gz")):
        name = path.name.removesuffix(".data.gz")
        label_paths = sorted(path.parent.glob(f"{name}.labels*.gz"))
        labellings = [np.loadtxt(label_path, int) for label_path in label_paths]
        yield Dataset("shapes", name, np.loadtxt(path, ndmin=2), labellings)
    for path in sorted(directory.glob("wide/*/*.npz")):
        with np.load(path) as arrays:
            points = arrays["X"].astype(np.float32)
            yield Dataset("wide", path.stem, points, [arrays["y"].astype(int)])
    for path in sorted(directory.glob("tables/labelled/*.csv")):
        table = csv.read_csv(path, convert_options=csv.ConvertOptions(strings_can_be_null=True))
        labels = np.unique(table["truth"].to_numpy(), return_inverse=True)[1] + 1
        points = TableEncoder().fit_transform(table.drop_columns("truth"))
        yield Dataset("tables", path.stem, points, [labels])
