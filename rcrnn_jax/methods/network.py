"""Every neural method: RCRNN and its variants, transformers, the autoencoder and the belief network."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax import metrics
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.files import digest
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method
from rcrnn_jax.methods.network_model import NetworkModel, precision, text_encoder
from rcrnn_jax.models import custom
from rcrnn_jax.models.encoders import Encoder
from rcrnn_jax.models.network import build_encoder, build_network
from rcrnn_jax.models.pretrained import Pretrained, read_pretrained
from rcrnn_jax.models.transformer import Transformer
from rcrnn_jax.presets import MULTILINGUAL_VECTORS
from rcrnn_jax.runtime import cpu_name
from rcrnn_jax.text.coverage import OtherLanguage
from rcrnn_jax.text.sources import build_vocabulary, is_hub_model
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.vocabulary import TextEncoder, Vocabulary
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.fleet import fit_fleet
from rcrnn_jax.training.group import Group, Workload
from rcrnn_jax.training.loop import Run, train_runs
from rcrnn_jax.training.packing import TrainingSet
from rcrnn_jax.training.pretraining import belief_weights
from rcrnn_jax.training.scoring import scorer_of, with_none_column
from rcrnn_jax.training.step import TRACED_KEYS, Learner, traced_settings

_ENCODERS_OF_KEY = {
    "encoder.filters": ("cnn",),
    "encoder.widths": ("cnn",),
    "encoder.pool": ("cnn",),
    "encoder.hidden": ("gru_attention",),
    "encoder.rate": ("transformer", "belief"),
    "encoder.reconstruction": ("autoencoder",),
    "encoder.layers": ("belief",),
    "encoder.pretraining": ("belief",),
}


class NetworkMethod(Method):
    model = NetworkModel
    varying_keys = (*TRACED_KEYS, "train.epochs", "train.patience", "train.schedule")

    @staticmethod
    def uses(key: str, config: ConfigDict) -> bool:
        encoder, source, ranks = config.encoder.name, config.vectors.source, config.loss.name == "ranking"
        conditions = {key: encoder in encoders for key, encoders in _ENCODERS_OF_KEY.items()} | {
            "vectors.dim": source in ("random", "word2vec"),
            "vectors.keep": source != "word2vec",
            "encoder.options": ":" in encoder,
        }
        conditions |= dict.fromkeys(("sequence.hidden", "sequence.direct"), config.sequence.name != "linear")
        conditions |= dict.fromkeys(("loss.gamma", "loss.margin_positive", "loss.margin_negative"), ranks)
        return conditions.get(key, not key.startswith(("linear.", "indexing.")))

    @cached_property
    def inputs(self) -> dict[str, str]:
        vocabulary, source = self._texts[0].vocabulary, self.config.vectors.source
        # word2vec follows from the data, but its last digits depend on the CPU that trained it.
        inputs = {"word vectors": source if source == "word2vec" else vocabulary.fingerprint}
        if self._transformer:
            inputs["transformer"] = digest(*jax.tree.leaves(self._transformer.params))
        elif isinstance(encoder := build_encoder(self.config.encoder, jnp.float32), custom.Custom):
            dim = self.config.vectors.dim if vocabulary.vectors is None else vocabulary.vectors.shape[1]
            inputs["encoder source"] = custom.fingerprint(encoder, dim)
        return inputs

    @staticmethod
    def hardware(config: ConfigDict) -> dict[str, str]:
        device = jax.local_devices()[0]
        name = cpu_name() if device.platform == "cpu" else device.device_kind
        return {"device": name, "precision": precision(config).name}

    def suit_language(self) -> None:
        try:
            self._texts  # noqa: B018
        except OtherLanguage as error:
            log.info(f"{error.finding} The multilingual ones are used in their place.")
            self.config.vectors.source = MULTILINGUAL_VECTORS

    @cached_property
    def _transformer(self) -> Pretrained | None:
        if self.config.encoder.name != "transformer":
            return None
        return read_pretrained(self.config.vectors.source, self.config.text.max_words)

    @cached_property
    def _texts(self) -> tuple[TextEncoder, dict[str, Encoded]]:
        """Made once for all the groups that read the same text in the same way."""
        config, dataset, splits = self.config, self.dataset, self.dataset.splits
        reading = config.text.to_dict(), config.vectors.to_dict()

        def new_vocabulary() -> Vocabulary:
            cleaner = Cleaner(config.text.link, config.text.mention)
            dev = splits["dev"].text if "dev" in splits else ()
            return build_vocabulary(config.vectors, cleaner, splits["train"].text, dev)

        def encode() -> tuple[TextEncoder, dict[str, Encoded]]:
            # A hub model's vocabulary owes nothing to the posts, so folds can share it.
            owner = dataset.whole if is_hub_model(config.vectors.source) else dataset
            text = text_encoder(config, owner.remember(digest(*reading), new_vocabulary))
            return text, {name: text(posts.text) for name, posts in splits.items()}

        return dataset.remember(digest(*reading, config.encoder.name), encode)

    def workload(self, dropout: bool) -> Workload:
        config, dataset, (text, encoded) = self.config, self.dataset, self._texts
        build, dtype = (
            partial(build_network, config, dataset.classes, len(text.vocabulary)),
            precision(config),
        )
        encoder = Transformer(dtype, self._transformer.architecture) if self._transformer else None
        network = build(dtype, encoder)
        train = self._training_set(dataset, encoded["train"], network.encoder)
        if dataset.parent and is_hub_model(config.vectors.source):  # other vocabularies differ by fold
            whole = dataset.parent
            train.take_shapes_of(self._training_set(whole, text(whole.splits["train"].text), network.encoder))
        learner = Learner(network, config.loss.name, config.train.optimizer, dropout)
        dev = (
            (encoded["dev"], dataset.splits["dev"].starts | (train.layout.slots == 1))
            if "dev" in encoded
            else None
        )
        return Workload(learner, build(encoder=encoder), text.vocabulary.vectors, train, dev)

    def _training_set(self, dataset: Dataset, posts: Encoded, encoder: Encoder) -> TrainingSet:
        starts, train = dataset.splits["train"].starts, self.config.train
        sizes = train.batch_posts, train.window, train.min_steps
        return TrainingSet(posts, starts, dataset.targets["train"], encoder, *sizes, dataset.taught)

    def fit(self, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
        classes, (text, encoded) = self.dataset.classes, self._texts
        work = self.workload(any(job.config.train.dropout or job.config.train.word_dropout for job in jobs))
        steps = len(work.train.plan(0, 0))
        job_of = {self._run(job, steps): job for job in jobs}
        runs = list(job_of)
        run_bytes = partial(work.run_bytes, runs[0].settings)
        fleet = fit_fleet(len(runs), run_bytes, hardware.group_size, hardware.data_parallel)
        group = Group(work, fleet, runs[0].settings)
        shared = classes, text, jax.device_put(work.table), scorer_of(work.scoring_network)
        for run, params in train_runs(group, runs, self._dev_macro_f1):
            job = job_of[run]
            if params is None:
                yield Fit(job, None, history=run.history)
                continue
            model = NetworkModel(job.config, *shared, params, reads_context=work.train.layout.slots > 1)
            scores = {
                name: model.score_encoded(encoded[name], p.starts)
                for name, p in self.dataset.held_out.items()
            }
            yield Fit(job, model, scores, run.history)

    def _run(self, job: Job, steps: int) -> Run:
        dataset, train = self.dataset, job.config.train
        settings = traced_settings(job.config, dataset.class_counts, dataset.classes.has_none, steps)
        stopping = train.epochs, train.patience, self._chance if train.patience else 0
        pretrained = partial(self._first_weights, job.config)
        return Run(job.name, settings, *stopping, job.checkpoint, job.on_epoch, pretrained)

    def _first_weights(self, config: ConfigDict) -> dict[str, Any] | None:
        if config.encoder.name == "belief":
            text, encoded = self._texts
            return belief_weights(encoded["train"], len(text.vocabulary), config)
        return {"encoder": self._transformer.params} if self._transformer else None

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
