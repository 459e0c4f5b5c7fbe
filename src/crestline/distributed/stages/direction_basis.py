"""The basis of the subspace that distributed points span."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.index.partition import Partition, PartitionedIndex
from crestline.distributed.runtime.tasks import collect_partitions


def estimate_direction_basis(
    index: PartitionedIndex, origins: NDArray[Any], probes: NDArray[Any]
) -> tuple[FloatArray | None, int]:
    """Return the basis and the dimension, given the coordinates of `select_probe_points`."""
    space = index.metric.build_index(np.concatenate([origins, probes])).direction_space
    origin_offsets = np.arange(len(origins))

    def iterate_batches() -> Iterator[FloatArray]:
        yield space.compute_unit_offsets(origin_offsets, len(origins) + np.arange(len(probes)))
        factors = collect_partitions(
            _factorize_directions, index.partitions, origins=origins, metric=index.metric
        )
        yield np.vstack(factors)

    space.basis = space.estimate_basis(origin_offsets, iterate_batches())
    return space.basis, space.dimension


def _factorize_directions(
    partition: Partition, origins: NDArray[Any], metric: GlobalMetric
) -> FloatArray:
    """Return the R factor of the unit vectors from `origins` to the partition's points."""
    space = metric.build_index(np.concatenate([origins, partition.index.points])).direction_space
    factor = np.empty((0, space.coordinates.shape[1]))
    for vectors in space.iterate_unit_offsets(np.arange(len(origins))):
        factor = np.linalg.qr(np.vstack([factor, vectors]), "r")
    return factor
