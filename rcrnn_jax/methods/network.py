"""Every neural method: a network of the config's parts, trained by the one loop."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.config_keys import DEFAULTS
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.data.posts import Posts, fitted_window
from rcrnn_jax.evaluation import metrics
from rcrnn_jax.files import digest
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method
from rcrnn_jax.methods.inputs import InputEncoder
from rcrnn_jax.methods.network_model import NetworkModel, as_scores, precision, text_encoder
from rcrnn_jax.models import catalogue, contracts
from rcrnn_jax.models.blocks import BLOCK, Timelines, scoring_buckets
from rcrnn_jax.models.catalogue import SECTIONS
from rcrnn_jax.models.network import Network, Options
from rcrnn_jax.models.parts import Encoder, Loss, Recurrent
from rcrnn_jax.models.scoring import Weights, scorer_of
from rcrnn_jax.runtime import cpu_name
from rcrnn_jax.text.hub import pinned_name
from rcrnn_jax.text.sources import build_vocabulary, is_hub_model
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.vocabulary import TextEncoder, Vocabulary
from rcrnn_jax.training.batches import TrainingSet
from rcrnn_jax.training.group import Workload
from rcrnn_jax.training.loop import Run, train_runs
from rcrnn_jax.training.mesh import fit_mesh
from rcrnn_jax.training.step import TRACED_KEYS, Learner, traced_settings

_LOSS_KEYS = tuple(key for key in DEFAULTS if key.startswith("loss.") and key != "loss.name")
_tell_once = cache(log.info)


@dataclass(frozen=True)
class _Part:
    """A part as one config has it."""

    built: Any  # a module or a Loss
    size: int  # of the vectors that it is given; for the loss, of the scores
    options: dict[str, Any]


class NetworkMethod(Method):
    varying_keys = (
        *TRACED_KEYS,
        *_LOSS_KEYS,
        "encoder.options",
        "sequence.options",
        "train.epochs",
        "train.patience",
        "train.schedule",
    )

    def __init__(self, config: ConfigDict, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self._checked: dict[str, tuple[dict[str, _Part], dict[str, str]]] = {}

    @staticmethod
    def uses(key: str, config: ConfigDict) -> bool:
        section, source = key.partition(".")[0], config.vectors.source
        sequence = catalogue.built_in(config, "sequence")
        conditions = {
            "vectors.dim": source in ("random", "word2vec"),
            "vectors.keep": source != "word2vec",
            "sequence.direct": sequence is None or sequence.has_weights,
            "sequence.max_posts": sequence is None
            or (sequence.reads_context and not issubclass(sequence, Recurrent)),
            "loss.class_weights": True,
            "text.prefix": getattr(catalogue.built_in(config, "encoder"), "framed", False),
        }
        if key in conditions:
            return conditions[key]
        if section in SECTIONS:
            return catalogue.reads(config, key)
        return section not in ("linear", "indexing")

    @staticmethod
    def environment(config: ConfigDict) -> dict[str, str]:
        device = jax.local_devices()[0]
        name = cpu_name() if device.platform == "cpu" else device.device_kind
        pinned = is_hub_model(config.vectors.source) and pinned_name(config.vectors.source)
        return {"device": name, "precision": precision(config).name} | (
            {"pretrained": pinned} if pinned else {}
        )

    def read_language(self) -> None:
        self._text  # noqa: B018

    def fingerprints(self, config: ConfigDict) -> dict[str, str]:
        return self._data_fingerprints | self._parts(config)[1]

    @cached_property
    def _data_fingerprints(self) -> dict[str, str]:
        # word2vec follows from the data, but its last digits depend on the CPU that trained it.
        source = self.config.vectors.source
        found = {"word vectors": source if source == "word2vec" else self._text.vocabulary.fingerprint}
        if self._inputs.size:
            found["inputs"] = digest(*(each.inputs for each in self._splits.values()))
        if (encoder := self._parts(self.config)[0]["encoder"].built).pretrained:
            weights = encoder.initial_weights(
                self.config, self._splits["train"].words, len(self._text.vocabulary)
            )
            # Runs of format 1, which had no prefix, are stored under their weights alone.
            details = [encoder.details()] if self.config.text.prefix else []
            found[self.config.encoder.name] = digest(*jax.tree.leaves(weights), *details)
        return found

    def _parts(self, config: ConfigDict) -> tuple[dict[str, _Part], dict[str, str]]:
        """The config's parts, and a fingerprint of each that is the user's own."""
        options = {section: catalogue.options_of(config, section) for section in SECTIONS}
        if (key := digest(options)) not in self._checked:
            vectors, classes = self._text.vocabulary.vectors, self.dataset.classes
            encoder, sequence = self._modules(config, training=True)
            loss = catalogue.find_loss(config)
            dim = config.vectors.dim if vectors is None else vectors.shape[1]
            sizes = (
                dim,
                contracts.output_size(encoder, dim) + self._inputs.size,
                catalogue.outputs(classes, loss.none_has_score),
            )
            parts = {
                section: _Part(built, size, options[section])
                for section, built, size in zip(SECTIONS, (encoder, sequence, loss), sizes, strict=True)
            }
            own = (section for section in SECTIONS if catalogue.is_custom(config, section))
            sources = {
                f"{s} source": contracts.fingerprint(parts[s].built, parts[s].size, options[s]) for s in own
            }
            self._checked[key] = parts, sources
        return self._checked[key]

    def check(self, config: ConfigDict) -> None:
        parts, sources = self._parts(config)
        words = max(bucket.words for bucket in scoring_buckets(config.text.max_words, BLOCK))
        longest = {"encoder": words, "sequence": config.sequence.max_posts, "loss": 0}
        for section, part in parts.items():
            for remark in catalogue.settings_without_effect(config, section, part.built):
                _tell_once(remark)
            source = sources.get(f"{section} source", "")
            contracts.check(part.built, part.size, json.dumps(part.options), longest[section], source)

    def _modules(self, config: ConfigDict, training: bool) -> list[Any]:
        classes = len(self.dataset.classes.names)
        return [
            catalogue.build_part(config, s, classes, precision(config), training)
            for s in ("encoder", "sequence")
        ]

    def _network(self, config: ConfigDict, training: bool) -> Network:
        parts, sources = self._parts(config)
        task = self.dataset.classes, len(self._text.vocabulary), parts["loss"].built.none_has_score
        return catalogue.build_network(config, *task, *self._modules(config, training)).clone(
            fingerprint=digest(sources)
        )

    @cached_property
    def _text(self) -> TextEncoder:
        """Made once for all the groups that read the same text in the same way."""
        config, dataset, splits = self.config, self.dataset, self.dataset.splits
        prefix = config.text.prefix if self.uses("text.prefix", config) else ""
        reading = config.text.to_dict(), config.vectors.to_dict(), prefix

        def new_vocabulary() -> Vocabulary:
            cleaner = Cleaner(config.text.link, config.text.mention)
            dev = splits["dev"].text if "dev" in splits else ()
            return build_vocabulary(config.vectors, cleaner, splits["train"].text, dev, prefix)

        # A hub model's vocabulary owes nothing to the posts, so folds can share it.
        owner = dataset.whole if is_hub_model(config.vectors.source) else dataset
        vocabulary = owner.remember(digest(*reading), new_vocabulary)
        return dataset.remember(
            digest(*reading, config.encoder.name), lambda: text_encoder(config, vocabulary)
        )

    @cached_property
    def _inputs(self) -> InputEncoder:
        """Folds share that of all their posts, and so their shapes. It owes nothing to the labels."""
        whole = self.dataset.whole
        return whole.remember("inputs", lambda: InputEncoder.fit(self.config.data, whole.splits["train"]))

    def _read(self, posts: Posts) -> Timelines:
        return Timelines(self._text(posts.text), posts.starts, self._inputs(posts))

    @cached_property
    def _splits(self) -> dict[str, Timelines]:
        key = digest(
            "splits", self.config.text.to_dict(), self.config.vectors.to_dict(), self.config.encoder.name
        )
        return self.dataset.remember(
            key, lambda: {name: self._read(p) for name, p in self.dataset.splits.items()}
        )

    @cached_property
    def _window(self) -> int:
        """Folds share that of all their posts, and so their shapes."""
        train, whole = self.config.train, self.dataset.whole
        sequence = self._parts(self.config)[0]["sequence"].built
        if "train.window" not in self.config.adapt or not sequence.reads_context:
            return train.window
        window = fitted_window(
            whole.splits["train"].starts, whole.targets["train"] != UNLABELLED, train.min_steps
        )
        if window > train.window:
            _tell_once(f"The timelines are long, so training reads up to {window} posts at a time (adapt).")
        return max(window, train.window)

    def _training_set(self, dataset: Dataset, posts: Timelines, network: Network) -> TrainingSet:
        train = self.config.train
        sizes = train.batch_posts, self._window, train.min_steps
        return TrainingSet(posts, dataset.targets["train"], network, *sizes, dataset.soft_targets)

    def workload(self, config: ConfigDict, dropout: bool) -> Workload:
        dataset, network = self.dataset, self._network(config, training=True)
        loss = self._parts(config)[0]["loss"]
        train = self._training_set(dataset, self._splits["train"], network)
        # Folds can share their shapes only if they share a vocabulary.
        if (whole := dataset.parent) and is_hub_model(config.vectors.source):
            train.take_shapes_of(self._training_set(whole, self._read(whole.splits["train"]), network))
        learner = Learner(network, loss.built, json.dumps(loss.options), config.train.optimizer, dropout)
        if dev := self._splits.get("dev"):
            dev = dev._replace(starts=dev.starts | (train.layout.slots == 1))
        scoring = self._network(config, training=False), self._inputs.size, config.sequence.max_posts
        return Workload(learner, scoring, self._text.vocabulary.vectors, train, dev)

    def fit(self, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
        """Jobs share a program unless they differ in an option that cannot be traced, such as a size."""
        traced = self._traced_options(jobs)
        programs: dict[str, dict[Job, Options]] = {}
        for job in jobs:
            parts = self._parts(job.config)[0]
            fixed = [
                {k: v for k, v in part.options.items() if k not in traced[s]} for s, part in parts.items()
            ]
            own = {
                section: {name: parts[section].options[name] for name in names}
                for section, names in traced.items()
            }
            programs.setdefault(digest(fixed), {})[job] = own
        for options in programs.values():
            yield from self._fit_together(options, hardware)

    def _traced_options(self, jobs: Sequence[Job]) -> dict[str, list[str]]:
        """For each part, the options that are numbers, differ among the jobs, and may be traced."""
        traced: dict[str, list[str]] = {section: [] for section in SECTIONS}
        for section, first in self._parts(jobs[0].config)[0].items():
            for name in first.options:
                values = [self._parts(job.config)[0][section].options.get(name) for job in jobs]
                varies = all(type(value) in (int, float) for value in values) and len(set(values)) > 1
                if varies and contracts.can_trace(first.built, first.size, first.options, name):
                    traced[section].append(name)
        return traced

    def _fit_together(self, options: dict[Job, Options], hardware: Hardware) -> Iterator[Fit]:
        first = next(iter(options)).config
        work = self.workload(
            first, any(job.config.train.dropout or job.config.train.word_dropout for job in options)
        )
        steps = len(work.train.plan(0, 0))
        job_of = {
            self._run(job, own, steps, work.learner.network.encoder): job for job, own in options.items()
        }
        runs = list(job_of)
        mesh = fit_mesh(
            len(runs), partial(work.run_bytes, runs[0].settings), hardware.group_size, hardware.data_parallel
        )
        shared = (
            self.dataset.classes,
            self._text,
            self._inputs,
            jax.device_put(work.table),
            scorer_of(*work.scoring),
        )
        loss = work.learner.loss
        for run, params in train_runs(work, mesh, runs, partial(self._dev_figures, loss)):
            if params is None:
                yield Fit(job_of[run], None, history=run.history, divergence=run.divergence)
                continue
            weights = Weights(params, run.settings["options"])
            model = NetworkModel(
                job_of[run].config, *shared, weights, loss.none_has_score, work.train.layout.slots > 1
            )
            scores = {name: model.score_timelines(self._splits[name]) for name in self.dataset.held_out}
            adapted = {"train.window": self._window} if "train.window" in first.adapt else {}
            yield Fit(job_of[run], model, scores, run.history, adapted=adapted)

    def _run(self, job: Job, options: Options, steps: int, encoder: Encoder) -> Run:
        dataset, config, train = self.dataset, job.config, job.config.train
        settings = traced_settings(config, dataset.class_counts, dataset.classes.has_none, steps, options)
        baseline = 0.0
        if train.patience:
            baseline = metrics.of_guessing(
                config.measure, dataset.class_counts, dataset.targets["dev"], dataset.classes
            )
        initial = partial(
            encoder.initial_weights, config, self._splits["train"].words, len(self._text.vocabulary)
        )
        return Run(
            job.name,
            settings,
            train.epochs,
            train.patience,
            baseline,
            config.measure,
            job.checkpoint,
            job.on_epoch,
            initial,
        )

    def _dev_figures(self, loss: Loss, run: Run, outputs: np.ndarray) -> dict[str, float]:
        classes, gold = self.dataset.classes, self.dataset.targets["dev"]
        scores = as_scores(outputs, classes, loss.none_has_score)
        return {
            f"dev_{name}": metrics.score(name, scores, gold, classes)
            for name in dict.fromkeys(("macro_f1", run.measure))
        }
