"""The largest difference between our transformer's last states and those of `transformers`.

python benchmarks/agreement.py [MODEL ...]
"""

import sys

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from rcrnn_jax.models.packed import Bucket, Packed
from rcrnn_jax.models.pretrained import read_architecture, read_layers
from rcrnn_jax.models.transformer import Transformer
from rcrnn_jax.text.hub import read_word_table

MODELS = ("sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base")
POSTS = ["finally ordered the new watch!!", "ok", "¿Qué coche me compro? " * 6, "the battery died, again 😡"]


def largest_difference(name: str) -> float:
    batch = AutoTokenizer.from_pretrained(name)(POSTS, padding=True, return_tensors="pt")
    with torch.inference_mode():
        theirs = AutoModel.from_pretrained(name)(**batch).last_hidden_state.numpy()
    mask = batch["attention_mask"].numpy() > 0
    buckets = (Bucket(1, mask.shape[1]), Bucket(len(POSTS) - 1, 16))
    posts = Packed(batch["input_ids"].numpy()[mask], mask.sum(1), 0, buckets)
    architecture, table = read_architecture(name, 256), read_word_table(name)[1]
    encoder = Transformer(architecture=architecture)
    ours = encoder.apply({"params": read_layers(name, architecture)}, table, posts, method="states")
    return float(np.abs(np.asarray(ours) - theirs[mask]).max())


if __name__ == "__main__":
    for model in sys.argv[1:] or MODELS:
        print(f"{model}: {largest_difference(model):.1e}")
