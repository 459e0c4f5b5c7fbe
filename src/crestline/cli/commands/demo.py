"""`crestline demo`: a table whose clusters no centroid method can find."""

import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa

from crestline.arrays import FloatArray
from crestline.cli.commands.cluster import ClusterRequest, run_cluster
from crestline.cli.options import OutputOptions, format_arguments, get_specified_options
from crestline.cli.terminal import print_message
from crestline.io.table import SourceTable
from crestline.io.writers import write_table


def run_demo(directory: Path) -> None:
    input_path = directory / "crestline-demo.csv"
    outputs = OutputOptions(
        output=directory / "crestline-demo-clusters.csv",
        plot=directory / "crestline-demo.png",
        report=directory / "crestline-demo.html",
        truth="shape",
    )
    table = generate_shapes()
    write_table(SourceTable.from_arrow(table), input_path)
    arguments = format_arguments(get_specified_options(outputs))
    print_message(f"Made {input_path}: {len(table):,} points in six shapes. Now running:")
    print_message(f"  {shlex.join(['crestline', 'cluster', str(input_path), *arguments])}")
    print_message()
    run_cluster(ClusterRequest(input_path, outputs=outputs))
    print_message(f"Open {outputs.report} in a browser to explore the clusters.")


def generate_shapes() -> pa.Table:
    """Return the columns x, y and shape: a ring and its core, two crescents, a wave and a cloud."""
    generator = np.random.default_rng(0)

    def sample_arc(
        center: tuple[float, float], radius: float, start: float, stop: float, size: int
    ) -> FloatArray:
        angles = np.pi * generator.uniform(start, stop, size)
        return center + radius * np.column_stack([np.cos(angles), np.sin(angles)])

    wave_x = generator.uniform(0, 11, 550)
    # Each shape's points without noise, and the deviation of the noise.
    shapes = {
        "ring": (sample_arc((3, 8), 2.8, 0, 2, 800), 0.16),
        "core": (np.tile([3.0, 8.0], (250, 1)), 0.4),
        "upper crescent": (sample_arc((10, 8), 2.4, 0, 1, 450), 0.16),
        "lower crescent": (sample_arc((12.4, 8.9), 2.4, 1, 2, 450), 0.16),
        "wave": (np.column_stack([wave_x, 2.2 + np.sin(1.3 * wave_x)]), 0.16),
        "cloud": (np.tile([14.3, 2.6], (500, 1)), 0.7),
    }
    points = np.vstack([generator.normal(*shape) for shape in shapes.values()]).round(3)
    names = np.repeat(list(shapes), [len(means) for means, _ in shapes.values()])
    order = generator.permutation(len(points))
    return pa.table({"x": points[order, 0], "y": points[order, 1], "shape": names[order]})
