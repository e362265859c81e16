"""The paper's equations in plain NumPy: one post and one timeline at a time, in float64, without padding."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def dense(weights, x):
    return x @ weights["kernel"] + weights.get("bias", 0)


def gru(inputs, weights, sequence, backward=False):
    state, states = np.zeros(len(weights["candidate"])), []
    u_reset, u_update = np.split(weights["gates"], 2, 1)
    for x in sequence[::-1] if backward else sequence:
        x_reset, x_update, x_candidate = np.split(dense(inputs, x) + weights["bias"], 3)
        reset, update = sigmoid(x_reset + state @ u_reset), sigmoid(x_update + state @ u_update)
        state = update * state + (1 - update) * np.tanh(x_candidate + (reset * state) @ weights["candidate"])
        states.append(state)
    return np.array(states[::-1] if backward else states)


def one_direction(weights, sequence, direction):
    return gru(weights[f"inputs_{direction}"], weights[f"grus_{direction}"], sequence, direction)


def k_max(values, k):
    picks = np.sort(np.argsort(-values, 0, kind="stable")[:k], 0)
    return np.pad(np.take_along_axis(values, picks, 0), ((0, k - len(picks)), (0, 0)))


def cnn(weights, words, config):
    pooled = []
    for index, width in enumerate(config.widths):
        kernel = np.concatenate([weights[f"taps_{index}_{tap}"]["kernel"] for tap in range(width)])
        wide = np.pad(words, ((width - 1, width - 1), (0, 0)))
        windows = [wide[i : i + width].ravel() for i in range(len(words) + width - 1)]
        pooled.append(k_max(np.reshape(windows, (-1, len(kernel))) @ kernel, config.pool))
    return np.tanh(np.concatenate(pooled, 1) + weights["bias"]).ravel()


def gru_attention(weights, words, config):
    if not len(words):
        return np.zeros(2 * config.hidden)
    states = np.hstack([one_direction(weights, words, direction) for direction in (0, 1)])
    attention = np.exp(states @ weights["attention"])
    return (attention / attention.sum() * states).sum(0)


def average(weights, words, config):
    return words.sum(0) / max(len(words), 1)


def mean_of_tanh(weights, words, config):
    return average(None, np.tanh(dense(weights["module"]["Dense_0"], words)), config)


def timeline_scores(params, posts, config):
    """`posts` are arrays of word ids, for a network that has its own table."""
    encode = {"cnn": cnn, "average": average, "gru_attention": gru_attention}.get(
        config.encoder.name, mean_of_tanh
    )
    vectors = np.array([encode(params.get("encoder"), params["table"][ids], config.encoder) for ids in posts])
    direct = dense(params["shortcut"], vectors) if config.sequence.direct else 0
    return read(params, vectors, config) + direct


def read(params, vectors, config):
    own, name = params.get("sequence"), config.sequence.name
    if name == "feed_forward":
        vectors = np.tanh(dense(own["inputs_0"], vectors))
    elif name in ("gru", "bigru"):
        vectors = np.hstack(
            [one_direction(own, vectors, direction) for direction in range(1 + (name == "bigru"))]
        )
    elif name != "linear":
        vectors = attention(own["module"], vectors)
    return dense(params["output"], vectors)


def attention(weights, vectors):
    """As `own_parts.Attention`."""
    queries, keys = (dense(weights[name], vectors) for name in ("queries", "keys"))
    odds = np.exp(queries @ keys.T)
    return np.hstack([vectors, odds / odds.sum(1, keepdims=True) @ vectors])


def focal_loss(scores, label, gamma=2.0):
    nll = cross_entropy(scores, label)
    return (1 - np.exp(-nll)) ** gamma * nll


def ranking_loss(scores, label, gamma=2.0, positive=2.5, negative=0.5):
    rivals = [score for other, score in enumerate(scores) if other != label]
    loss = np.logaddexp(0, gamma * (negative + max(rivals))) if rivals else 0.0
    return loss + (np.logaddexp(0, gamma * (positive - scores[label])) if label < len(scores) else 0.0)


def cross_entropy(scores, label):
    return np.logaddexp.reduce(scores) - scores[label]
