"""The paper's search on dev over hidden units, filters, widths and γ. A number of tries may follow a colon.

    rcrnn sweep --config search:24 --data posts.csv --workdir runs/search

The paper gives neither its ranges nor what it chose. The report names the best try and lists the rest.
"""

from typing import Any

from ml_collections import ConfigDict

from rcrnn_jax.sweeps.grids import LogUniform, grid, random_search, variants


def get_config(tries: str = "24") -> ConfigDict:
    space: dict[str, Any] = {
        "sequence.hidden": [50, 100, 200],
        "encoder.filters": [100, 200, 300],
        "encoder.widths": [(2,), (3,), (5,), (2, 3, 4)],
        "loss.gamma": LogUniform(0.5, 8),
    }
    return grid("paper", variants({"RCRNN": {}}), random_search(int(tries), space), seeds=3)
