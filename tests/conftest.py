import importlib.util
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

# Seeded, so that a run can be repeated; with no deadline, since a first call compiles.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A shell that starts the tests in the background has them ignore Ctrl-C, which some of them send.
signal.signal(signal.SIGINT, signal.default_int_handler)

os.environ["MPLBACKEND"] = "Agg"
# Idle threads of these pools spin, on cores that other test processes need.
if "PYTEST_XDIST_WORKER" in os.environ:
    for variable in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        os.environ.setdefault(variable, "1")
os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The directory of public data beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the public data sets are not available")
    return SHARED


@pytest.fixture(scope="session")
def labelled_set(shared):
    """Loads a public set by name, such as "sipu/flame": it has `points` and `references`."""
    spec = importlib.util.spec_from_file_location("score", shared / "tools" / "score.py")
    score = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(score)
    return score.load
