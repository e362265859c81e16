"""Losses and sequence models as a researcher would write them, and some that break their contract."""

import jax
import jax.numpy as jnp
from flax import linen as nn


def focal(scores, labels, gamma=2.0):
    log_p = jnp.take_along_axis(jax.nn.log_softmax(scores), labels[:, None], 1)[:, 0]
    return -((1 - jnp.exp(log_p)) ** gamma) * log_p


class Attention(nn.Module):
    size: int = 3
    temperature: float = 1.0

    @nn.compact
    def __call__(self, vectors, mask):
        queries, keys = (nn.Dense(self.size, name=name)(vectors) for name in ("queries", "keys"))
        logits = jnp.einsum("tqd,tkd->tqk", queries, keys) / self.temperature
        weights = jax.nn.softmax(logits, where=mask[:, None])
        return jnp.concatenate([vectors, weights @ vectors], -1)


class TwoBack(nn.Module):
    def __call__(self, vectors, mask):
        return jnp.pad(vectors, ((0, 0), (2, 0), (0, 0)))[:, :-2]


class IgnoresTheMask(nn.Module):
    def __call__(self, vectors, mask):
        return vectors + vectors.mean(1, keepdims=True)


class MixesTimelines(nn.Module):
    def __call__(self, vectors, mask):
        return vectors - vectors.mean(0)


class Pools(nn.Module):
    def __call__(self, vectors, mask):
        return vectors.sum(1)


class ScalesInTraining(nn.Module):
    def __call__(self, vectors, mask, train):
        return vectors * (2 if train else 1)


class KeepsStatistics(nn.Module):
    @nn.compact
    def __call__(self, vectors, mask, train):
        return nn.BatchNorm(not train)(vectors)


class MixesPosts(nn.Module):
    def __call__(self, words, mask):
        return words.sum(1) - words.sum(1).mean(0)


class CountsPadding(nn.Module):
    def __call__(self, words, mask):
        return words.mean(1)


def summed(scores, labels):
    return focal(scores, labels).sum()


def centred(scores, labels):
    return focal(scores - scores.mean(0), labels)


def on_probabilities(scores, labels):
    return -jnp.log(jnp.take_along_axis(scores, labels[:, None], 1)[:, 0])


def errors(scores, labels):
    return (scores.argmax(1) != labels).astype(float)


def explodes(scores, labels):
    """Its gradient is not finite once a post is surely right."""
    return jnp.sqrt(jnp.maximum(focal(scores, labels, 0) - 0.01, 0) * 1.0)


class MaximumOverPadding(nn.Module):
    @nn.compact
    def __call__(self, words, mask):
        return nn.Conv(16, (3,))(words).max(1)


class TwoConvolutions(nn.Module):
    @nn.compact
    def __call__(self, vectors, mask):
        return nn.Conv(8, (3,))(nn.relu(nn.Conv(8, (3,))(vectors)))


class FewPositions(nn.Module):
    @nn.compact
    def __call__(self, vectors, mask):
        return vectors + nn.Embed(32, vectors.shape[2])(jnp.arange(mask.shape[1]))


class Noisy(nn.Module):
    def __call__(self, vectors, mask, deterministic=True):
        return vectors + (not deterministic)
