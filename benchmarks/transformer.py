"""Times the Flax transformer beside PyTorch with `transformers`, on the same model and posts.

    python benchmarks/transformer.py TABLE [--model NAME]

Both read the same token ids, freeze the word table, pool by the mean, use no dropout inside the encoder, and
take Adam steps on about 32 posts. PyTorch runs in float32 and in bfloat16. Each contestant is a process of
its own, and compiling is left out.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

import rcrnn_jax
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import load_dataset
from rcrnn_jax.methods.base import Hardware, Job
from rcrnn_jax.methods.network import NetworkMethod

POSTS, BATCH = 1024, 32
TAGGED = np.tile(np.arange(POSTS), 4)


def best_of_two(work: Callable[[], object], posts: int) -> float:
    """Posts a second, after a pass that warms up."""
    ends = []
    for _ in range(3):
        work()
        ends.append(time.perf_counter())
    return posts / np.diff(ends).min()


def ours(method: NetworkMethod) -> tuple[float, float]:
    (fit,) = method.fit([Job(method.config)], Hardware())
    tagging = best_of_two(lambda: fit.model.scores(method.dataset.splits["train"][TAGGED]), len(TAGGED))
    return POSTS / min(epoch["seconds"] for epoch in fit.history[1:]), tagging


def theirs(method: NetworkMethod, dtype: str) -> tuple[float, float]:
    import torch
    from transformers import AutoModel

    encoded, device = (
        method.workload(method.config, dropout=False).train.posts,
        "cuda" if torch.cuda.is_available() else "cpu",
    )
    posts = [torch.tensor(ids) for ids in np.split(encoded.ids, encoded.offsets[1:])]
    labels = torch.tensor(method.dataset.targets["train"], dtype=torch.long, device=device)
    model = AutoModel.from_pretrained(method.config.vectors.source, add_pooling_layer=False).eval().to(device)
    model.get_input_embeddings().requires_grad_(False)
    head = torch.nn.Linear(model.config.hidden_size, len(method.dataset.classes.names), device=device)
    weights = [each for each in (*model.parameters(), *head.parameters()) if each.requires_grad]
    optimizer = torch.optim.Adam(weights, 1e-4, fused=True)

    def scores(batch: np.ndarray) -> torch.Tensor:
        ids = torch.nn.utils.rnn.pad_sequence([posts[i] for i in batch], batch_first=True).to(device)
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
            states = model((ids - 1).clamp(min=0), ids > 0).last_hidden_state.float()
        return head((states * (ids > 0)[..., None]).sum(1) / (ids > 0).sum(1, keepdim=True))

    def train() -> float:
        for batch in np.random.default_rng(0).permutation(POSTS).reshape(-1, BATCH):
            optimizer.zero_grad()
            (loss := torch.nn.functional.cross_entropy(scores(batch), labels[batch])).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1)
            optimizer.step()
        return loss.item()

    @torch.inference_mode()
    def tag() -> torch.Tensor:
        return torch.cat(
            [scores(batch) for batch in TAGGED[encoded.lengths[TAGGED].argsort()].reshape(-1, BATCH)]
        ).cpu()

    training = best_of_two(train, POSTS)
    model.to(getattr(torch, dtype))  # for tagging, the weights need no casting each time
    return training, best_of_two(tag, len(TAGGED))


def contest(flags: argparse.Namespace) -> tuple[float, float]:
    log.setLevel("WARNING")
    config = rcrnn_jax.get_config("best", {"train.epochs": 3, "data.columns.user": ""})
    config.vectors.source = flags.model or config.vectors.source
    dataset = load_dataset(flags.table, config.data).without_dev()
    train = dataset.splits["train"]
    labelled = np.random.default_rng(0).permutation(np.flatnonzero(train.label != ""))
    dataset.splits.clear()
    dataset.splits["train"] = train[labelled[:POSTS]]
    method = NetworkMethod(config, dataset)
    return ours(method) if flags.contestant == "rcrnn_jax" else theirs(method, flags.contestant.split()[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", help=f"with at least {POSTS} labelled training posts")
    parser.add_argument("--model", help="default: that of the preset `best`")
    parser.add_argument("--contestant", help=argparse.SUPPRESS)
    if (flags := parser.parse_args()).contestant:
        print("{:18} fine-tunes {:6.0f} posts/s, tags {:6.0f}".format(flags.contestant, *contest(flags)))
    else:
        for contestant in ("PyTorch float32", "PyTorch bfloat16", "rcrnn_jax"):
            subprocess.run([sys.executable, *sys.argv, "--contestant", contestant], check=True)
