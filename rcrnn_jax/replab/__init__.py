"""The RepLab evaluation campaign's own files and scoring."""

from rcrnn_jax.corpora.replab_files import DIMENSIONS, UNDEFINED, write_run
from rcrnn_jax.corpora.replab_joining import join
from rcrnn_jax.replab.scoring import score

__all__ = ["DIMENSIONS", "UNDEFINED", "join", "score", "write_run"]
