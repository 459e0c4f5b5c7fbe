import numpy as np
from numpy.testing import assert_array_equal

from crestline import TableEncoder
from crestline.kernels.parallel import parallel_config
from crestline.preprocessing import table_encoding


def test_points_depend_on_neither_the_chunks_nor_the_threads(monkeypatch):
    random = np.random.default_rng(0)
    groups = random.integers(0, 3, 1000)
    table = {
        "spend": np.where(random.random(1000) < 0.05, np.nan, random.lognormal(groups, 0.3)),
        "orders": random.poisson(2 + 5 * groups),
        "plan": np.array(["basic", "plus", "max"])[groups],
    }
    encoder = TableEncoder().fit(table)
    expected = encoder.transform(table)
    monkeypatch.setattr(table_encoding, "_CHUNK_ROWS", 37)
    with parallel_config(3):
        assert_array_equal(encoder.transform(table), expected)
