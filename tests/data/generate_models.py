"""Save a small model of each class in the current format: `python tests/data/generate_models.py`.

The directory of a released format must never change, since it stands for users' files.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import crestline
from crestline.persistence.archive import FORMAT_VERSION


def main():
    generator = np.random.default_rng(0)
    groups = np.resize([0, 0, 0, 1, 1, 2], 90)
    means = np.array([[48.0, 2], [52, 13], [41, 12]])
    coordinates = np.round(means[groups] + 0.3 * generator.standard_normal((90, 2)), 3)
    table = pd.DataFrame(coordinates, columns=["north", "east"])
    classes = np.array(["west", "north", "south"], object)[groups]
    partial_labels = np.where(np.arange(90) < 12, classes, None)
    output_directory = Path(__file__).parent / f"format-{FORMAT_VERSION}"
    output_directory.mkdir(exist_ok=True)
    for model in (
        crestline.AutoPeaks(3, metric="geographic"),
        crestline.DensityPeaks(3),
        crestline.DirectionCentrality(3),
        crestline.SeededPeaks(),
    ):
        model.fit(table, partial_labels)
        # The expected labels come from how the rows were generated, not from the model.
        expected = classes[[0, 3, 5]].tolist() if hasattr(model, "classes_") else [0, 1, 2]
        notes = {"new rows": means.tolist(), "their labels": expected, "groups": groups.tolist()}
        crestline.save(model, output_directory / f"{type(model).__name__}.crestline", notes)


if __name__ == "__main__":
    main()
