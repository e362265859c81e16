"""Flax modules and pure functions. Those named here work on padded, masked arrays in any training loop."""

from rcrnn_jax.models.encoders import CNN, Average, GRUAttention
from rcrnn_jax.models.losses import cross_entropy, ranking, soft_cross_entropy
from rcrnn_jax.models.network import RCRNN, Network
from rcrnn_jax.models.parts import Loss
from rcrnn_jax.models.sequence import BidirectionalGRU, FeedForward, Linear, TimelineGRU

__all__ = [
    "CNN",
    "RCRNN",
    "Average",
    "BidirectionalGRU",
    "FeedForward",
    "GRUAttention",
    "Linear",
    "Loss",
    "Network",
    "TimelineGRU",
    "cross_entropy",
    "ranking",
    "soft_cross_entropy",
]
