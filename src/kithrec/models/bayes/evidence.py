"""How every precision is learned, and how far draws are overrelaxed."""

import numpy as np

from kithrec.kernels.jit import Array

SWING = 0.5
START = {"row": 8.0, "map": 100.0, "effect": 100.0}
PRIOR = {"row": (10.0, 0.5), "map": (1.0, 0.003), "effect": (1.0, 0.001)}


def learned_precision(freedom: Array, squares: Array, kind: str) -> Array:
    a, b = PRIOR[kind]
    return ((np.maximum(freedom, 0) + a) / (squares + b)).astype(np.float32)
