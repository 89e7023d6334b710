"""Softmax in NumPy. Try: opmatch bench -q -b python,module=numpy_softmax.py -b cpu_ref quick"""

import numpy as np
import opmatch
from numpy.typing import NDArray


@opmatch.algorithm("softmax.fwd", arrays=np.asarray, dtypes=["f32", "f64"])
def shifted(case: opmatch.Case, x: NDArray[np.floating]) -> NDArray[np.floating]:
    if case.log:
        raise opmatch.Unsupported("it has no log-softmax")
    with np.errstate(invalid="ignore"):  # some probes hold infinities
        exponentials = np.exp(x - x.max(case.axis, keepdims=True))
    y: NDArray[np.floating] = exponentials / exponentials.sum(case.axis, keepdims=True)
    return y
