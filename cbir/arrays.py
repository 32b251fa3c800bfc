"""Array types, by their dtype. Each use gives the shape in its comment or docstring."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
Int8Array = NDArray[np.int8]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
UInt8Array = NDArray[np.uint8]
UInt16Array = NDArray[np.uint16]
UInt32Array = NDArray[np.uint32]
UInt64Array = NDArray[np.uint64]
Float16Array = NDArray[np.float16]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]

# Where any width will do.
IntArray = NDArray[np.integer[Any]]
FloatArray = NDArray[np.floating[Any]]
# For code that only stores or moves arrays, or takes the samples of any image file.
AnyArray = NDArray[Any]
