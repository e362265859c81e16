"""Building a corpus from an export, as section 3.2 of the RCRNN paper does."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.analyst.phrases import Phrases, read_phrases
from rcrnn_jax.analyst.spam import SPAM_WORDS, find_spam
from rcrnn_jax.config import flatten, reading_settings
from rcrnn_jax.console import log
from rcrnn_jax.data.cells import Cells, read_cells, retweets
from rcrnn_jax.data.copies import is_distinctive
from rcrnn_jax.data.hashing import lottery
from rcrnn_jax.data.labels import find_none, label_key, spellings
from rcrnn_jax.data.loader import load_posts
from rcrnn_jax.data.marks import COUNTING, DRAWN_FOR, MARKED, PRODUCT, TRAINING
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.data.sheets import sheet_of
from rcrnn_jax.data.splits import SPLITS
from rcrnn_jax.data.summary import note_missed_user, refuse_missed_context
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest, local_path
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table, strings

Names = str | os.PathLike[str] | Sequence[str]  # a file, or the names themselves


@dataclass(frozen=True, eq=False)
class PreparedCorpus:
    posts: pd.DataFrame
    dropped: pd.DataFrame  # the input's other rows, with `dropped_because`
    _settings: ConfigDict

    @cached_property
    def _cells(self) -> Cells:
        return read_cells(Table(self.posts, "The corpus"), self._settings, ("text",))

    def account(self) -> dict[str, int]:
        """What became of the input's rows."""
        marked, reasons = int(self.posts[MARKED].sum()), Counter(self.dropped["dropped_because"])
        dropped = {f"dropped: {reason}": count for reason, count in reasons.most_common()}
        return dropped | {"kept as context": len(self.posts) - marked, "kept and marked": marked}

    def statistics(self) -> pd.DataFrame:
        """The paper's Table 2, for the marked posts: a column for all, and one for each given split."""
        posts = arrange(self._cells, self._settings.gap_days).posts
        posts, names = posts[self.posts[MARKED].to_numpy()[posts.row]], spellings(posts.label)
        none = find_none(names, self._settings.none_label) if names else None
        columns = {}
        for split, part in {
            "all": posts,
            **{s: posts[posts.split == s] for s in SPLITS if s in posts.split},
        }.items():
            labels = Counter(map(label_key, part.label))
            columns[split] = {
                "users": len(set(part.user_numbers)),
                "posts": len(part),
                "sequences": int(part.starts.sum()),
                **{
                    f"class {names[key]}": labels[key]
                    for key in sorted(names, key=lambda key: (key == none, key))
                },
                "unlabelled": labels[""],
            }
        return pd.DataFrame(columns)

    def sheet(self, size: int, counting: bool = False) -> pd.DataFrame:
        """Marked posts without a label, drawn at random. A larger sheet begins with a smaller one's posts.

        The two kinds of sheet are taken from the two ends of one random order, and share no post. A sheet for
        `counting` has no retweets, and its posts are marked in `posts`, so that nothing is trained on them.
        """
        cells, purpose = self._cells, COUNTING if counting else TRAINING
        marks = np.array(
            strings(self.posts[DRAWN_FOR]) if DRAWN_FOR in self.posts else [""] * len(cells), object
        )
        taken = self._on_training_sheet | retweets(cells.text) if counting else marks == COUNTING
        rows = np.flatnonzero(self._unlabelled & ~taken)
        rows = rows[
            lottery((f"{TRAINING} {cells.id[row]} {cells.text[row]}" for row in rows), self._settings.seed)
        ]
        rows = rows[::-1] if counting else rows
        sheet = sheet_of(cells, rows, size, purpose)
        if len(sheet) < size:
            log.info(f"The sheet for {purpose} has {len(sheet):,} posts, since no more are left to label.")
        if counting:
            marks[rows[:size]] = COUNTING
            self.posts[DRAWN_FOR] = pd.Series(marks, self.posts.index, object)
        else:
            self._on_training_sheet[rows[:size]] = True
        return sheet

    def both_sheets(self, size: int, counting_size: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """For training and for counting. Where there are too few posts for both, they shrink alike."""
        wanted = max(size + counting_size, 1)
        if (available := int(self._unlabelled.sum())) < wanted:
            counting_size = min(counting_size, max(available * counting_size // wanted, 1))
            log.info(
                f"Only {available:,} posts are there to label, so the counting sheet gets {counting_size:,}."
            )
        counting = self.sheet(counting_size, counting=True)
        return self.sheet(size), counting

    @cached_property
    def _unlabelled(self) -> np.ndarray:
        return self.posts[MARKED].to_numpy(bool) & (np.array(self._cells.label, object) == "")

    @cached_property
    def _on_training_sheet(self) -> np.ndarray:
        return np.zeros(len(self.posts), bool)


def prepare(
    data: Source,
    products: Names | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    labels: Source | None = None,
    spam_words: Names | None = None,
    keep_spam: bool = False,
    keep_users: bool = False,
    drop_retweets: bool = False,
) -> PreparedCorpus:
    """Keeps the users who mention a product, and marks those posts. Without `products`, all are marked."""
    settings = reading_settings(overrides)
    named = None if products is None else _phrases(products, settings.encoding)
    table, cells, _ = load_posts(data, labels, settings)
    reason = np.full(len(cells), "", object)
    if named:  # the posts that name no product would be dropped, and not kept as context
        refuse_missed_context(table, cells, settings)
    note_missed_user(table, cells, settings)
    texts, users = np.array(cells.text, object), np.array(cells.user, object)

    def drop(why: str, which: np.ndarray) -> None:
        reason[which & (reason == "")] = why

    drop("duplicate", _duplicates(cells))
    if not keep_spam:
        spam, distinct = np.zeros((2, len(cells)), bool), reason == ""
        words = SPAM_WORDS if spam_words is None else _phrases(spam_words, settings.encoding)
        spam[:, distinct] = find_spam(texts[distinct].tolist(), users[distinct].tolist(), words)
        drop("spam user", spam[1])
        drop("spam post", spam[0])
    if drop_retweets:
        drop("retweet", retweets(cells.text))
    found = np.array(["; ".join(named(text)) if named else "" for text in texts], object)
    marked = (found != "") | (named is None)
    wanted = set(users[keep_users | (marked & (reason == ""))]) - {""}
    drop("no product from this user", ~marked & ~pd.Series(users).isin(wanted).to_numpy())
    if (
        named
        and len(cells)
        and (unused := set(named.names) - {n for each in set(found) for n in each.split("; ")})
    ):
        log.info(
            f"No post names {', '.join(sorted(unused)[:20])}. A mention counts only if listed with its @."
        )
    if len(cells) and reason.all():
        tally = ", ".join(f"{why}: {count:,}" for why, count in Counter(reason).most_common())
        raise UserError(f"No post is left ({tally}). Check the products' names and the text column.")

    posts = _with_ids(table, cells)
    if named and PRODUCT in posts and MARKED not in posts:
        log.info(f"The table's own column '{PRODUCT}' is kept as 'own_{PRODUCT}'.")
        posts = posts.rename(columns={PRODUCT: f"own_{PRODUCT}"})
    posts = posts.assign(**({PRODUCT: found} if named else {}), **{MARKED: marked})
    dropped = table.frame.assign(dropped_because=reason)[reason != ""]
    # A new column of ids moves the others, so that their numbers no longer hold.
    found_columns = {f"data.columns.{role}": str(column) for role, column in cells.columns.items()}
    settings = reading_settings(flatten(overrides or {}) | found_columns)
    return PreparedCorpus(
        posts[reason == ""].reset_index(drop=True), dropped.reset_index(drop=True), settings
    )


def _phrases(names: Names, encoding: str | None) -> Phrases:
    if isinstance(names, str | os.PathLike):
        return read_phrases(local_path(names), encoding)
    return Phrases([name] for name in names)


def _duplicates(cells: Cells) -> np.ndarray:
    """A user's text again, with one id or time or from five words on. A labelled or the first copy stays."""
    posts = pd.DataFrame(
        {"user": cells.user, "split": cells.split, "text": [" ".join(text.split()) for text in cells.text]},
        dtype=object,
    )
    long = posts["text"].map(lambda text: is_distinctive(text.split())).astype(bool)
    order = np.lexsort((cells.time, np.array(cells.label) == ""))
    again = posts.iloc[order].duplicated() & long
    for same in (pd.Series(cells.id, dtype=object).replace("", None), pd.Series(cells.time)):
        again |= posts.assign(same=same).iloc[order].duplicated() & same.notna()
    return again.sort_index().to_numpy()


def _with_ids(table: Table, cells: Cells) -> pd.DataFrame:
    """A sheet needs ids. Those made here follow from the post alone, so they hold for a later export too."""
    if "id" in cells.columns or "id" in table.frame:
        return table.frame
    ids = [f"p{digest(post)}" for post in zip(cells.user, cells.time.tolist(), cells.text, strict=True)]
    return pd.concat([pd.DataFrame({"id": ids}, table.frame.index, dtype=object), table.frame], axis=1)
