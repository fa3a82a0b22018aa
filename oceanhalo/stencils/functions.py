"""NumPy's functions under the package's name. They take expressions, numbers and arrays alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

Function = Callable[..., Any]

where: Function = np.where
minimum: Function = np.minimum
maximum: Function = np.maximum
clip: Function = np.clip
abs: Function = np.absolute
sign: Function = np.sign
floor: Function = np.floor
ceil: Function = np.ceil
sqrt: Function = np.sqrt
cbrt: Function = np.cbrt
exp: Function = np.exp
log: Function = np.log
sin: Function = np.sin
cos: Function = np.cos
tan: Function = np.tan
tanh: Function = np.tanh
