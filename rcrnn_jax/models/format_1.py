"""The weights of format 1, under today's names.

It had a `readers_N` for each direction of the sequence model, each with an output layer of its own.
"""

import re
from collections.abc import Mapping

import numpy as np

_RENAMED = {
    r"readers_0/(output|shortcut)/": r"\1/",
    r"readers_(\d)/inputs/": r"sequence/inputs_\1/",
    r"readers_(\d)/gru/": r"sequence/grus_\1/",
}
_BACKWARD_OUTPUT = "readers_1/output/kernel"


def upgraded(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Names may have a prefix, as in a checkpoint. Those of a later format stay as they are."""
    result = {}
    for name, array in arrays.items():
        if name.endswith(_BACKWARD_OUTPUT):
            continue
        backward = name.replace("readers_0/output/kernel", _BACKWARD_OUTPUT)
        if backward != name and backward in arrays:
            array = np.concatenate([array, arrays[backward]])
        for old, new in _RENAMED.items():
            name = re.sub(old, new, name)
        result[name] = array
    return result
