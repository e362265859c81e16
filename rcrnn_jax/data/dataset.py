"""A labelled table made ready to learn from."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.console import aligned, log
from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.copies import copy_keys
from rcrnn_jax.data.examples import beside, class_names, respelled, with_none_of
from rcrnn_jax.data.folds import FEW_LABELS_FOLDS, Folds, can_fold, draw_folds, too_few_to_split
from rcrnn_jax.data.labels import UNLABELLED, Classes, find_none, known_key, label_type, spellings
from rcrnn_jax.data.loader import load_posts
from rcrnn_jax.data.marks import COUNTING, SUGGESTED, drawn_for
from rcrnn_jax.data.posts import Posts, arrange
from rcrnn_jax.data.seen import Seen
from rcrnn_jax.data.splits import SPLITS, assign_splits
from rcrnn_jax.data.summary import note_missed_user, refuse_missed_context
from rcrnn_jax.data.thinning import limited, thinned
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import BUILT_IN_CORPUS, digest
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table

_PAPER_LABELS = set("aidbun")
_FEW_POSTS = 10


@dataclass(frozen=True, eq=False)
class Dataset:
    splits: dict[str, Posts]  # train; dev, unless labels are too few for one; and any test
    classes: Classes
    posts: Posts  # those of all splits
    folds: Folds | None = None  # of train; dev then holds the same posts, each scored while it is held out
    parent: "Dataset | None" = None  # the dataset that this is a fold of
    # A distribution for each training post, which adds up to its weight. Its label is the likeliest class,
    # and stands in for it with the methods and losses that take no distribution.
    soft_targets: np.ndarray | None = None
    label_type: str = "str"
    examples: Posts | None = None  # every fold learns from them, and none is scored
    _memo: dict[str, Any] = field(default_factory=dict)

    @property
    def whole(self) -> "Dataset":
        return self.parent.whole if self.parent else self

    def remember(self, key: str, make: Callable[[], Any]) -> Any:
        """What a method derives from these posts, made once for a whole sweep."""
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    def fold(self, index: int, with_dev: bool) -> "Dataset":
        """Tests on one fold, and trains on the others. Its classes are those that it trains on."""
        assert self.folds
        train, scored = self.splits["train"], self.splits["dev"]
        held_out = (self.folds.of(train) == index) | (with_dev & self.folds.in_dev(train, index))
        splits = {"train": train[~held_out], "test": scored[self.folds.of(scored) == index]}
        if with_dev:
            splits["dev"] = scored[self.folds.in_dev(scored, index)]
        trained = _need_two_classes(splits["train"], f"The training set of fold {index + 1}", self.examples)
        names = tuple(name for name in self.classes.names if name in trained)
        classes = replace(self.classes, names=names, has_none=self.classes.none in trained)
        return Dataset(splits, classes, self.posts, parent=self, examples=self.examples)

    def without_dev(self) -> "Dataset":
        splits = {name: posts for name, posts in self.splits.items() if name != "dev"}
        return Dataset(splits, self.classes, self.posts, parent=self, examples=self.examples)

    def with_text(self, text_of_row: Sequence[str]) -> "Dataset":
        """The same posts and splits, as another column of the table words them."""
        texts = np.array(text_of_row, object)
        splits = {name: replace(posts, text=texts[posts.row]) for name, posts in self.splits.items()}
        return replace(self, splits=splits, posts=replace(self.posts, text=texts[self.posts.row]), _memo={})

    def tested_on(self, other: Posts) -> "Dataset":
        """With another table's posts as its test split. They are numbered after its own."""
        own = self.posts[self.posts.split != "test"]
        other = replace(other, row=other.row + own.row.max() + 1, split=np.full(len(other), "test", object))
        posts = replace(Posts.joined([own, other]), row=np.append(own.row, other.row))
        return replace(self, splits=self.splits | {"test": other}, posts=posts, _memo={})

    @cached_property
    def targets(self) -> dict[str, np.ndarray]:
        """Each post's class index; past the last for a label that train lacks."""
        return {name: self.classes.number(posts.label)[0] for name, posts in self.splits.items()}

    @cached_property
    def example_targets(self) -> np.ndarray:
        return self.classes.number(self.examples.label if self.examples else np.array([]))[0]

    @cached_property
    def class_counts(self) -> np.ndarray:
        """In training."""
        train = self.targets["train"]
        return np.bincount(train[train != UNLABELLED], minlength=len(self.classes.names))

    @property
    def held_out(self) -> dict[str, Posts]:
        """The splits that are scored."""
        return {name: posts for name, posts in self.splits.items() if name != "train"}

    @property
    def withheld(self) -> dict[str, Posts]:
        """Those of them that the final model has not learned. With folds, it has learned dev."""
        return {name: posts for name, posts in self.held_out.items() if not (self.folds and name == "dev")}

    @cached_property
    def seen(self) -> Seen:
        train = self.posts[self.posts.split == "train"]  # with the none posts that thinning dropped
        seen = Seen.of(train, self.classes.number(train.label)[0], list(self.withheld.values()))
        return seen | Seen.of_examples(self.examples) if self.examples else seen

    @cached_property
    def fingerprint(self) -> str:
        parts = [(n, p.text.tolist(), p.starts, self.targets[n]) for n, p in self.splits.items()]
        folds = [self.folds.part_of_row[self.splits["dev"].row]] if self.folds else []
        examples = [self.examples.text.tolist(), self.example_targets] if self.examples else []
        return digest(self.classes.names, *(item for part in parts for item in part), *folds, *examples)


def load_dataset(
    source: Source | None, settings: ConfigDict, labels: Source | None = None, may_fold: bool = False
) -> Dataset:
    """`settings` is config.data, and `labels` a sheet to join. Without a source, the built-in corpus."""
    table, cells = load_labelled(source, settings, labels)
    return make_dataset(table, cells, settings, may_fold)


def load_labelled(
    source: Source | None,
    settings: ConfigDict,
    labels: Source | None,
    required: Sequence[str] = ("text", "label"),
) -> tuple[Table, Cells]:
    if source is None and labels is not None:
        raise UserError("A sheet of labels needs the posts that it was drawn from. Give them with --data.")
    if source is None:
        log.info("The posts are those of the built-in corpus (model-written, model-labelled).")
    table, cells, _ = load_posts(BUILT_IN_CORPUS if source is None else source, labels, settings, required)
    if settings.context and "user" not in cells.columns:
        raise UserError(
            f"The {settings.context[0]} of a post is read within its timeline, but {table.name} has no user "
            "column. Name the column of users, threads or dialogues with --config.data.columns.user=NAME."
        )
    note_missed_user(table, cells, settings)
    refuse_missed_context(table, cells, settings, user=False)
    return table, cells


def make_dataset(
    table: Table,
    cells: Cells,
    settings: ConfigDict,
    may_fold: bool = False,
    *,
    prefers_folds: bool = False,
    examples: Posts | None = None,
) -> Dataset:
    """Splits and thins the posts, and tells what it understood.

    With `may_fold`, few labels get folds unasked; with `prefers_folds`, any that come without a dev split do.
    """
    posts = _without_counting(arrange(cells, settings.gap_days).posts, table, examples is not None)
    log.info(f"{len(posts):,} posts in {posts.starts.sum():,} timelines.")

    examples = examples and with_none_of(posts.label, examples, settings.none_label)
    names = class_names(posts.label, examples, table.name) if examples else spellings(posts.label)
    left_out = {known_key(label, names, "data.leave_out") for label in settings.leave_out}
    if settings.leave_out_awareness and set(names) == _PAPER_LABELS:
        left_out.add("a")
    none_key = find_none(
        {key: name for key, name in names.items() if key not in left_out}, settings.none_label
    )
    none, posts = names[none_key] if none_key else None, respelled(posts, names, left_out)
    if examples:
        examples = respelled(beside(examples, posts), names, left_out)
        examples = examples[examples.label != ""]
    _need_two_classes(posts, table.name, examples)

    # A model's suggestions are no fair sample, so their labels are hidden while the splits are made.
    suggested = np.full(len(table.frame), "", object)
    suggested[posts.row] = np.where(drawn_for(table, SUGGESTED)[posts.row], posts.label, "")
    posts = replace(posts, label=np.where(suggested[posts.row] != "", "", posts.label))
    _need_two_classes(posts, f"Beside its suggested posts, {table.name}", examples)

    fold_count, folds = settings.folds, None
    given_dev = posts.label[posts.split == "dev"].any()
    foldable = (prefers_folds or bool(examples)) and can_fold(posts[posts.split != "test"])
    has_dev = not (examples or prefers_folds) or given_dev or foldable
    if not fold_count and foldable and prefers_folds and not given_dev:
        fold_count = FEW_LABELS_FOLDS
    elif not fold_count and may_fold and too_few_to_split(posts, none):
        log.info("A tenth of these labels would be too few to measure or tune anything.")
        fold_count = FEW_LABELS_FOLDS
    posts = assign_splits(posts, table, settings.seed, none, fold_count > 1 or not has_dev)
    splits = {name: posts[posts.split == name] for name in SPLITS}
    if not splits["test"].label.any():
        del splits["test"]
    if not has_dev:
        del splits["dev"]
    elif fold_count > 1:
        folds, splits["dev"] = draw_folds(splits["train"], fold_count, settings.seed, none)
    if suggested.any():
        splits["train"] = _with_suggested(splits, suggested)
        label = np.full(len(suggested), "", object)
        label[splits["train"].row] = splits["train"].label
        posts = replace(posts, label=np.where(posts.split == "train", label[posts.row], posts.label))
    if none:
        splits["train"] = thinned(splits["train"], none, settings)
    if settings.train_size:
        splits["train"] = limited(splits["train"], settings)
    trained = _need_two_classes(splits["train"], f"The training split of {table.name}", examples)
    if none and none not in trained:
        raise UserError(
            f"No '{none}' post is left to train on. Add some, or raise data.keep_none or data.train_size."
        )
    order = sorted(trained, key=lambda name: (name == none, name.casefold()))
    classes = Classes(tuple(order), none is not None, tuple(names[key] for key in sorted(left_out)))
    kind = label_type(table.column(cells.columns["label"])) if "label" in cells.columns else "str"
    dataset = Dataset(splits, classes, posts, folds, label_type=kind, examples=examples)
    _describe(dataset, table)
    return dataset


def _without_counting(posts: Posts, table: Table, has_examples: bool) -> Posts:
    """A model that has learned the counting sheet would have no honest score or counts left."""
    counting = drawn_for(table, COUNTING)[posts.row] & (posts.label != "")
    if not counting.any():
        return posts
    label = np.where(counting, "", posts.label)
    if not (label.any() or has_examples):
        raise UserError(
            f"All the labels in {table.name} are from a counting sheet, which is for `evaluate` and "
            "`report`. Train on the sheet from `rcrnn prepare --sheet`."
        )
    log.info(f"{counting.sum():,} labels are from a counting sheet, and are kept out of training.")
    return replace(posts, label=label)


def _with_suggested(splits: dict[str, Posts], label_of_row: np.ndarray) -> Posts:
    """The training posts with these labels too, but for copies of posts that are scored."""
    train, others = splits["train"], [posts for name, posts in splits.items() if name != "train"]
    label, found = train.label.copy(), np.flatnonzero(label_of_row[train.row] != "")
    keys = copy_keys(
        [*train.text[found], *(text for posts in others for text in posts.text[posts.label != ""])]
    )
    scored = set(keys[len(found) :]) - {""}
    found = found[np.array([key not in scored for key in keys[: len(found)]], bool)]
    label[found] = label_of_row[train.row[found]]
    left = np.count_nonzero(label_of_row != "") - len(found)
    fate = f" {left:,} more share a user or text with a held-out post, and are not used." if left else ""
    log.info(f"{len(found):,} labels of suggested posts are trained on, and never scored.{fate}")
    return replace(train, label=label)


def _need_two_classes(posts: Posts, what: str, examples: Posts | None) -> set[str]:
    classes = {*posts.label, *(examples.label if examples else ())} - {""}
    if len(classes) < 2:
        found = f"only one class, '{min(classes)}'" if classes else "no labelled posts"
        what += " with its examples" * bool(examples)
        raise UserError(f"{what} has {found}. Training needs posts of at least two classes.")
    return classes


def _describe(dataset: Dataset, table: Table) -> None:
    classes, splits = dataset.classes, dataset.splits
    shown = splits | ({"examples": dataset.examples} if dataset.examples else {})
    names = [*classes.names, *sorted({c for p in splits.values() for c in p.label} - {"", *classes.names})]
    counts = {name: [int((posts.label == name).sum()) for posts in shown.values()] for name in [*names, ""]}
    rows = [["", *shown]] + [
        [name or "(unlabelled)", *(f"{n:,}" for n in row)] for name, row in counts.items() if any(row)
    ]
    log.info("\n" + aligned(rows) + "\n")
    if classes.has_none:
        log.info(f"None class: '{classes.none}'. Macro F1 leaves it out; data.none_label chooses another.")
    elif dataset.examples:
        log.info(
            "There is no none class, so every post gets one of these. For one, add examples labelled `none`."
        )
    else:
        commonest = shlex.quote(f"--config.data.none_label={classes.names[dataset.class_counts.argmax()]}")
        log.info(
            f"There is no none class, so macro F1 is over all. To leave the commonest out, add {commonest}"
        )
    if classes.left_out:
        log.info(f"Left out, and kept as context: {', '.join(classes.left_out)}.")
    if unseen := names[len(classes.names) :]:
        log.info(f"Train has no post of {', '.join(unseen)}: such posts count as errors.")

    scored = [name for name in names if name != classes.none]
    if "dev" in splits and not any(counts[name][1] for name in scored):
        raise UserError(
            f"{table.name}: dev has no post of a class of interest to choose an epoch by. "
            "Label more posts, add a split column, or draw another split with --config.data.seed=1."
        )
    for column, split in list(enumerate(splits))[1:]:
        if absent := [name for name in classes.names if name != classes.none and not counts[name][column]]:
            log.info(f"{split.title()} has no post of {', '.join(absent)}; its macro F1 is over the others.")
        if few := [name for name in scored if 0 < counts[name][column] < _FEW_POSTS]:
            log.info(
                f"{split.title()} has under {_FEW_POSTS} posts of {', '.join(few)}, so its score is rough."
            )
