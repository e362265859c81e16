"""RCRNN and its variants as a method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict
from safetensors.numpy import load_file

from rcrnn_jax import metrics
from rcrnn_jax.data.labels import UNLABELLED, Classes
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.files import digest, read_json, write_arrays, write_json, write_once
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method, Model, probabilities
from rcrnn_jax.models import custom
from rcrnn_jax.models.network import Table, build_encoder, build_network
from rcrnn_jax.models.pretrained import Pretrained, read_pretrained
from rcrnn_jax.models.transformer import Architecture, Transformer
from rcrnn_jax.text.sources import build_vocabulary, is_hub_model
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.vocabulary import Encoded, TextEncoder, Vocabulary
from rcrnn_jax.training.fleet import fit_fleet
from rcrnn_jax.training.group import Group, Workload
from rcrnn_jax.training.loop import Run, train_runs
from rcrnn_jax.training.packing import TrainingSet
from rcrnn_jax.training.scoring import Scorer, scoring_tiers, with_none_column
from rcrnn_jax.training.step import TRACED_KEYS, Learner, traced_settings


def _text_encoder(config: ConfigDict, vocabulary: Vocabulary) -> TextEncoder:
    cleaner, framed = Cleaner(config.text.link, config.text.mention), config.encoder.name == "transformer"
    return TextEncoder(cleaner, vocabulary, config.text.max_words, framed)


def _precision(config: ConfigDict) -> Any:
    if config.train.precision != "auto":
        return jnp.dtype(config.train.precision)
    small = jax.default_backend() == "cpu" and config.encoder.name != "transformer"
    return jnp.dtype("float32" if small else "bfloat16")


@dataclass(eq=False)
class NetworkModel(Model):
    config: ConfigDict
    classes: Classes
    text: TextEncoder
    table: Table  # the vocabulary's vectors on the device, which a sweep's models share
    scorer: Scorer
    params: Any
    reads_context: bool  # False if training had no timelines: the recurrent weights would be noise

    @property
    def probabilistic(self) -> bool:
        return self.config.loss.name != "ranking"

    def scores(self, posts: Posts) -> np.ndarray:
        return self.score_encoded(self.text(posts.text), posts.starts)

    def score_encoded(self, posts: Encoded, starts: np.ndarray) -> np.ndarray:
        """Under the ranking loss the network's own scores; under cross-entropy, probabilities."""
        plan = self.scorer.plan(posts, starts | (not self.reads_context))
        scores = self.scorer(*self._on_device, plan, len(starts))
        return (
            probabilities(scores) if self.probabilistic else with_none_column(scores, len(self.classes.names))
        )

    @cached_property
    def _on_device(self) -> tuple[Any, jax.Array]:
        """The weights, and the word table with the encoder's first stage folded in."""
        params, words = jax.device_put(self.params), np.arange(len(self.text.vocabulary), dtype=np.int32)
        return params, self.scorer.word_features(params, (self.table, words))

    @property
    def parameter_count(self) -> int:
        return sum(weights.size for weights in jax.tree.leaves(self.params))

    def save(self, folder: Path, shared: Path | None) -> None:
        vocabulary, encoder = self.text.vocabulary, self.scorer.network.encoder
        name = f"vocabulary-{vocabulary.fingerprint}"
        write_once((shared or folder) / name, vocabulary.save)
        write_arrays(folder / "weights.safetensors", flatten_dict(self.params, sep="/"))
        details: dict[str, Any] = {"vocabulary": name, "reads_context": self.reads_context}
        if isinstance(encoder, Transformer):
            details["transformer"] = vars(encoder.architecture)
        write_json(folder / "network.json", details)
        if isinstance(encoder, custom.Custom):
            dim, tiers = self._on_device[1].shape[1], scoring_tiers(self.config.text.max_words)
            encoder = custom.export(encoder, self.params.get("encoder", {}), dim, tiers)
        if isinstance(encoder, custom.Exported):
            encoder.save(folder / "encoder")

    @classmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "NetworkModel":
        details = read_json(folder / "network.json")
        vocabulary = Vocabulary.load((shared or folder) / details["vocabulary"])
        encoder: Any = custom.Exported.load(folder / "encoder") if ":" in config.encoder.name else None
        if "transformer" in details:
            encoder = Transformer(_precision(config), Architecture(**details["transformer"]))
        scorer = Scorer(build_network(config, classes, len(vocabulary), encoder=encoder))
        params = unflatten_dict(load_file(folder / "weights.safetensors"), sep="/")
        text, table = _text_encoder(config, vocabulary), jax.device_put(vocabulary.vectors)
        return cls(config, classes, text, table, scorer, params, details["reads_context"])


class NetworkMethod(Method):
    model = NetworkModel
    varying_keys = (*TRACED_KEYS, "train.epochs", "train.patience", "train.schedule")

    @staticmethod
    def uses(key: str, config: ConfigDict) -> bool:
        encoder, ranks = config.encoder.name, config.loss.name == "ranking"
        own_table = config.vectors.source in ("random", "word2vec")
        conditions = {
            "vectors.dim": own_table,
            "vectors.keep": not own_table,
            "encoder.hidden": encoder == "gru_attention",
            "encoder.options": ":" in encoder,
            "encoder.rate": encoder == "transformer",
        }
        conditions |= dict.fromkeys(("sequence.hidden", "sequence.direct"), config.sequence.name != "linear")
        conditions |= dict.fromkeys(("encoder.filters", "encoder.widths", "encoder.pool"), encoder == "cnn")
        conditions |= dict.fromkeys(("loss.gamma", "loss.margin_positive", "loss.margin_negative"), ranks)
        return conditions.get(key, not key.startswith("linear."))

    @cached_property
    def inputs(self) -> dict[str, str]:
        vocabulary, source = self._texts[0].vocabulary, self.config.vectors.source
        # word2vec follows from the data, but its last digits depend on the CPU that trained it.
        inputs = {"word vectors": source if source == "word2vec" else vocabulary.fingerprint}
        if self._pretrained:
            inputs["transformer"] = digest(*jax.tree.leaves(self._pretrained.params))
        elif isinstance(encoder := build_encoder(self.config.encoder, jnp.float32), custom.Custom):
            dim = self.config.vectors.dim if vocabulary.vectors is None else vocabulary.vectors.shape[1]
            inputs["encoder source"] = custom.fingerprint(encoder, dim)
        return inputs

    @cached_property
    def _pretrained(self) -> Pretrained | None:
        if self.config.encoder.name != "transformer":
            return None
        return read_pretrained(self.config.vectors.source, self.config.text.max_words)

    @cached_property
    def _texts(self) -> tuple[TextEncoder, dict[str, Encoded]]:
        """Made once for all the groups that read the same text in the same way."""
        config, dataset, splits = self.config, self.dataset, self.dataset.splits
        key = digest(config.text.to_dict(), config.vectors.to_dict(), config.encoder.name == "transformer")

        def text_encoder() -> TextEncoder:
            cleaner, dev = (
                Cleaner(config.text.link, config.text.mention),
                splits["dev"].text if "dev" in splits else (),
            )
            return _text_encoder(config, build_vocabulary(config.vectors, cleaner, splits["train"].text, dev))

        # A hub model's vocabulary owes nothing to the posts, so folds can share it.
        text = (dataset.whole if is_hub_model(config.vectors.source) else dataset).remember(key, text_encoder)
        return text, dataset.remember(
            f"{key} ids", lambda: {name: text(p.text) for name, p in splits.items()}
        )

    def workload(self, dropout: bool) -> Workload:
        config, dataset, (text, encoded) = self.config, self.dataset, self._texts
        build, pretrained = (
            partial(build_network, config, dataset.classes, len(text.vocabulary)),
            self._pretrained,
        )
        encoder = Transformer(_precision(config), pretrained.architecture) if pretrained else None
        network, scoring = build(_precision(config), encoder), build(encoder=encoder)
        starts, labels = dataset.splits["train"].starts, dataset.targets["train"]
        sizes = config.train.batch_posts, config.train.window
        train = TrainingSet(encoded["train"], starts, labels, network.encoder.gap, *sizes, bool(pretrained))
        learner = Learner(network, config.loss.name, config.train.optimizer, dropout)
        dev = (
            (encoded["dev"], dataset.splits["dev"].starts | (train.layout.slots == 1))
            if "dev" in encoded
            else None
        )
        return Workload(
            learner, scoring, text.vocabulary.vectors, train, dev, pretrained and pretrained.params
        )

    def fit(self, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
        classes, counts, (text, encoded) = self.dataset.classes, self.dataset.class_counts, self._texts
        work = self.workload(
            dropout=any(job.config.train.dropout or job.config.train.word_dropout for job in jobs)
        )
        steps = len(work.train.plan(0, 0))
        job_of = {self._run(job, steps): job for job in jobs}
        runs = list(job_of)
        run_bytes = partial(work.run_bytes, runs[0].settings)
        fleet = fit_fleet(len(runs), run_bytes, hardware.group_size, hardware.data_parallel)
        group = Group(work, fleet, runs[0].settings)
        shared = classes, text, jax.device_put(work.table), Scorer(work.scoring_network)
        for run, params in train_runs(group, runs, int(counts.sum()), self._dev_macro_f1):
            job = job_of[run]
            if params is None:
                yield Fit(job, None, history=run.history)
                continue
            model = NetworkModel(job.config, *shared, params, reads_context=work.train.layout.slots > 1)
            scores = {name: model.score_encoded(encoded[name], p.starts) for name, p in self.held_out.items()}
            yield Fit(job, model, scores, run.history)

    def _run(self, job: Job, steps: int) -> Run:
        settings = traced_settings(
            job.config, self.dataset.class_counts, self.dataset.classes.has_none, steps
        )
        train = job.config.train
        chance = self._chance if train.patience else 0
        return Run(job.name, settings, train.epochs, train.patience, chance, job.checkpoint, job.on_epoch)

    @cached_property
    def _chance(self) -> float:
        """What guessing by the training frequencies can expect on dev."""
        shares = self.dataset.class_counts / self.dataset.class_counts.sum()
        gold = self.dataset.targets["dev"]
        support = np.bincount(gold[gold != UNLABELLED], minlength=len(shares))
        shares = np.pad(shares, (0, len(support) - len(shares)))
        return float(
            metrics.macro_f1(support * shares, support, support.sum() * shares, self.dataset.classes)
        )

    def _dev_macro_f1(self, scores: np.ndarray) -> float:
        classes, gold = self.dataset.classes, self.dataset.targets["dev"]
        predicted = with_none_column(scores, len(classes.names)).argmax(1)
        counts = metrics.confusion(gold, predicted, max(len(classes.names), gold.max() + 1))
        return float(metrics.macro_f1(*metrics.totals(counts), classes))
