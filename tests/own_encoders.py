"""Encoders as a researcher would write them."""

import jax.numpy as jnp
from flax import linen as nn


class MeanOfTanh(nn.Module):
    size: int = 7

    @nn.compact
    def __call__(self, words, mask):
        return jnp.tanh(nn.Dense(self.size)(words)).mean(1, where=mask[..., None])


class WithDropout(nn.Module):
    @nn.compact
    def __call__(self, words, mask, train):
        return nn.Dropout(0.2, deterministic=not train)(words).sum(1)


class ForgetsToPool(nn.Module):
    def __call__(self, words, mask):
        return words
