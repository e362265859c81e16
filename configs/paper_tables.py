"""Tables 3 to 6 of the RCRNN paper. The cell that they share is trained once.

    rcrnn sweep --config paper_tables --data posts.csv --workdir runs/paper

The paper has RCRNN first in every table, at 51.39. docs/results.md has the outcome on public data.
"""

from ml_collections import ConfigDict

from rcrnn_jax.sweeps import paper


def get_config() -> ConfigDict:
    return paper.study(paper.TABLE_3, paper.TABLE_4, paper.TABLE_5, paper.TABLE_6)
