"""RCRNN and its variants in tuned PyTorch, the speed to beat: python benchmarks/torch_peer.py MODE

It spends no product on padding, keeps ready-made batches on the device, and uses cuDNN's or oneDNN's
GRU. `graphs` (GPU only) replays each batch as a CUDA graph in bf16, with a stream a run. It prints the
seconds that one epoch of one run takes or, for `predict`, one scoring pass.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
import workload as w
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_sequence

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CLASSES = len(w.LABELS) - 1
torch.backends.cuda.matmul.allow_tf32 = True


class Batch(NamedTuple):
    windows: torch.Tensor  # word ids, [positions, width]
    spans: torch.Tensor  # each post's positions, [posts, longest]
    padding: torch.Tensor
    gold: torch.Tensor
    active: torch.Tensor  # timelines that reach each step, for PackedSequence
    words: PackedSequence  # the ids again, without gaps, by their place in the post
    owners: torch.Tensor  # the post of each of those
    bags: tuple[torch.Tensor, torch.Tensor]  # the ids by post, and where each post starts


def best_positions(maps: torch.Tensor, spans: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:
    """Where each filter has its three largest values in each post, in word order."""
    values, picks = maps[spans].masked_fill(padding, -1e4), []
    for _ in range(w.POOL):
        picks.append(values.max(1, keepdim=True).indices)
        values = values.scatter(1, picks[-1], -1e4)
    first, last = torch.stack(picks).aminmax(dim=0)
    return torch.cat([first, sum(picks) - first - last, last], 1) + spans[:, :1, None]


class CNN(nn.Module):
    size = w.POOL * w.FILTERS

    def __init__(self, pool: Callable) -> None:
        super().__init__()
        self.pool, self.convolution = pool, nn.Linear(w.WIDTH * w.DIM, w.FILTERS)

    def forward(self, batch: Batch, vectors: torch.Tensor) -> torch.Tensor:
        maps = self.convolution(functional.embedding(batch.windows, vectors).flatten(1))
        best = self.pool(maps.detach(), batch.spans, batch.padding)
        return maps.gather(0, best.flatten(0, 1)).tanh().view(len(batch.spans), -1)


class Average(nn.Module):
    size = w.DIM

    def forward(self, batch: Batch, vectors: torch.Tensor) -> torch.Tensor:
        return functional.embedding_bag(batch.bags[0], vectors, batch.bags[1])


class GRUAttention(nn.Module):
    size = 2 * w.HIDDEN

    def __init__(self) -> None:
        super().__init__()
        self.gru, self.attention = nn.GRU(w.DIM, w.HIDDEN, bidirectional=True), nn.Linear(self.size, 1, False)

    def forward(self, batch: Batch, vectors: torch.Tensor) -> torch.Tensor:
        words = PackedSequence(functional.embedding(batch.words.data, vectors), batch.words.batch_sizes)
        states = self.gru(words)[0].data
        odds = self.attention(states).float().exp()
        weighted = torch.cat([odds * states, odds], 1)
        sums = weighted.new_zeros(len(batch.gold), self.size + 1).index_add(0, batch.owners, weighted)
        return sums[:, :-1] / sums[:, -1:]


class RCRNN(nn.Module):
    def __init__(self, vectors: torch.Tensor, pool: Callable, variant: str) -> None:
        super().__init__()
        others, ways = {"average": Average, "gru_attention": GRUAttention}, 2 if variant == "bigru" else 1
        self.vectors, self.encoder = vectors, others[variant]() if variant in others else CNN(pool)
        self.gru = nn.GRU(self.encoder.size, w.HIDDEN, bidirectional=ways == 2)
        self.output = nn.Linear(ways * w.HIDDEN, CLASSES, bias=False)

    def forward(self, batch: Batch) -> torch.Tensor:
        posts = self.encoder(batch, self.vectors)
        return self.output(self.gru(PackedSequence(posts, batch.active))[0].data).float()


def ranking_loss(scores: torch.Tensor, gold: torch.Tensor) -> torch.Tensor:
    positive = functional.softplus(2 * (2.5 - (scores * gold).sum(1))) * gold.sum(1)
    return (positive + functional.softplus(2 * (0.5 + (scores - 1e4 * gold).amax(1)))).mean()


def batches(timelines_each: int) -> Iterator[Batch]:
    """Words end to end, and posts in the order that PackedSequence wants."""
    posts, labels, sizes = w.corpus()
    starts, gap = sizes.cumsum() - sizes, np.zeros(w.WIDTH - 1, int)
    for first in range(0, len(sizes), timelines_each):
        members = first + np.argsort(-sizes[first : first + timelines_each], kind="stable")
        steps = [starts[members[sizes[members] > step]] + step for step in range(sizes[members[0]])]
        order = np.concatenate(steps)
        words = np.concatenate([gap, *(part for post in order for part in (posts[post], gap))])
        windows = np.lib.stride_tricks.sliding_window_view(words, w.WIDTH).copy()
        lengths = np.array([len(posts[post]) + len(gap) for post in order])
        offsets = np.arange(lengths.max())
        spans = ((lengths.cumsum() - lengths)[:, None] + offsets).clip(max=len(windows) - 1)
        gold = np.eye(len(w.LABELS), CLASSES, dtype=np.float32)[labels[order]]
        arrays = windows, spans, (offsets >= lengths[:, None])[..., None], gold
        own = [torch.as_tensor(posts[post], device=DEVICE) for post in order]
        owners = pack_sequence([torch.full_like(ids, at) for at, ids in enumerate(own)], False).data
        bags = torch.cat(own), torch.tensor([0, *map(len, own[:-1])], device=DEVICE).cumsum(0)
        tensors, active = (torch.as_tensor(a, device=DEVICE) for a in arrays), list(map(len, steps))
        yield Batch(*tensors, torch.tensor(active), pack_sequence(own, False), owners, bags)


def stepper(model: RCRNN, bf16: bool, capturable: bool = False) -> Callable[[Batch], None]:
    optimizer = torch.optim.Adadelta(
        model.parameters(), rho=0.95, weight_decay=2e-5, foreach=True, capturable=capturable
    )

    def step(batch: Batch) -> None:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=bf16, cache_enabled=False):
            scores = model(batch)
        ranking_loss(scores, batch.gold).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    return step


def capture(model: RCRNN, data: list[Batch]) -> tuple:
    """A stream with a graph a batch, and the step, which must stay alive for its optimiser's memory."""
    step, stream, memory = stepper(model, True, True), torch.cuda.Stream(), torch.cuda.graph_pool_handle()
    graphs = [torch.cuda.CUDAGraph() for _ in data]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for batch in data:
            step(batch)
        for graph, batch in zip(graphs, data, strict=True):
            graph.capture_begin(memory)
            step(batch)
            graph.capture_end()
    return stream, graphs, step


def epoch_function(mode: str, compiled: bool, runs: int, variant: str) -> Callable[[], object]:
    vectors = torch.as_tensor(w.vectors(), device=DEVICE)
    pool = torch.compile(best_positions, dynamic=True) if compiled else best_positions
    data = list(batches(1024 if (mode, DEVICE) == ("predict", "cuda") else 32))
    if mode == "graphs":
        replicas = [capture(RCRNN(vectors.bfloat16(), pool, variant).to(DEVICE), data) for _ in range(runs)]

        def replay() -> None:
            for index in range(len(data)):
                for stream, graphs, _ in replicas:
                    with torch.cuda.stream(stream):
                        graphs[index].replay()

        return replay
    model = RCRNN(vectors, pool, variant).to(DEVICE)
    if mode == "predict":
        return torch.inference_mode()(torch.autocast(DEVICE, torch.bfloat16)(lambda: list(map(model, data))))
    step = stepper(model, bf16=mode == "bf16")
    return lambda: list(map(step, data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=("float32", "bf16", "graphs", "predict"))
    parser.add_argument("--compile", action="store_true", help="put the pooling through torch.compile")
    parser.add_argument("--runs", type=int, default=1, help="for graphs")
    parser.add_argument("--variant", choices=("paper", "average", "gru_attention", "bigru"), default="paper")
    flags = parser.parse_args()
    epoch, seconds = epoch_function(flags.mode, flags.compile, flags.runs, flags.variant), []
    for _ in range(6):
        start = time.perf_counter()
        epoch()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds[1:]) / flags.runs)


if __name__ == "__main__":
    main()
