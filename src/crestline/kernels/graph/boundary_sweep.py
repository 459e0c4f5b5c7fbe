"""Direction-centrality components at many thresholds, from a full distance matrix."""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_allocating_kernel


@compile_allocating_kernel
def sweep_distance_matrix(
    distances: FloatArray, interior_counts: IntArray, reaches: FloatArray, components: IntArray
) -> None:
    """Link the first `interior_counts[step]` points at each step, and record the components.

    The counts and each point's reach must not decrease. `distances` has shape (n, n); `reaches`
    and the output `components` have shape (n_steps, n). A component is named by one of its points.
    """
    current = np.arange(len(distances))
    for step in range(len(interior_counts)):
        reach = reaches[step]
        for first in range(interior_counts[step]):
            for second in range(first):
                kept = current[first]
                replaced = current[second]
                if kept != replaced and distances[first, second] <= reach[first] + reach[second]:
                    for point in range(interior_counts[step]):
                        if current[point] == replaced:
                            current[point] = kept
        for point in range(len(current)):
            components[step, point] = current[point]
