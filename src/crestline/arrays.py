"""Type aliases for the arrays that pass between layers."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
Float32Array = NDArray[np.float32]
IntArray = NDArray[np.signedinteger]
BoolArray = NDArray[np.bool_]
