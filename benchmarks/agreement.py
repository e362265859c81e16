"""How far our transformer's last states lie from those of `transformers`, on a table's first posts.

python benchmarks/agreement.py TABLE.csv [MODEL ...]

Some models magnify rounding, so the distance between two attention kernels of `transformers` is shown too.
"""

import sys

import numpy as np
import pandas as pd
import torch
from transformers import AutoModel, AutoTokenizer

from rcrnn_jax.models.packed import Bucket, Packed
from rcrnn_jax.models.pretrained import read_architecture, read_layers
from rcrnn_jax.models.transformer import Transformer
from rcrnn_jax.text.hub import read_word_table

MODELS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
)


def their_states(name: str, posts: list[list[int]], kernel: str) -> list[np.ndarray]:
    model = AutoModel.from_pretrained(name, attn_implementation=kernel)
    with torch.inference_mode():
        return [model(torch.tensor([ids])).last_hidden_state[0].numpy() for ids in posts]


def our_states(name: str, posts: list[list[int]]) -> list[np.ndarray]:
    lengths = np.array(list(map(len, posts)))
    packed = Packed(np.concatenate(posts), lengths, 0, (Bucket(len(posts), lengths.max()),))
    architecture, table = read_architecture(name, 256), read_word_table(name)[1]
    encoder = Transformer(architecture=architecture)
    states = encoder.apply({"params": read_layers(name, architecture)}, table, packed, method="states")
    return np.split(np.asarray(states[-1]), lengths.cumsum()[:-1])


def distances(first: list[np.ndarray], second: list[np.ndarray]) -> str:
    differences = [a - b for a, b in zip(first, second, strict=True)]
    largest = [np.abs(each).max() for each in differences]
    pooled = max(np.abs(each.mean(0)).max() for each in differences)
    return f"median post {np.median(largest):.1e}, worst post {max(largest):.1e}, mean states {pooled:.1e}"


if __name__ == "__main__":
    texts = pd.read_csv(sys.argv[1])["text"][:40].tolist()
    texts.append(" ".join(texts))  # longer than a local attention's reach
    for name in sys.argv[2:] or MODELS:
        posts = AutoTokenizer.from_pretrained(name)(texts, truncation=True, max_length=256)["input_ids"]
        theirs = their_states(name, posts, "sdpa")
        print(f"{name}\n  ours: {distances(our_states(name, posts), theirs)}")
        print(f"  their other kernel: {distances(their_states(name, posts, 'eager'), theirs)}")
