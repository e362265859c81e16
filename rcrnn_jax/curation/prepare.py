"""Building a corpus from an export, as section 3.2 of the RCRNN paper does."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.config import reading_settings
from rcrnn_jax.curation.labels import sheet_of, with_labels
from rcrnn_jax.curation.phrases import Phrases, read_phrases
from rcrnn_jax.curation.spam import SPAM_WORDS, find_spam
from rcrnn_jax.data.cells import Cells, read_cells, retweets
from rcrnn_jax.data.hashing import lottery
from rcrnn_jax.data.labels import find_none, label_key, spellings
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.data.splits import SPLITS
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest
from rcrnn_jax.tables.columns import COUNTING, MARKED, PRODUCT, TRAINING, find_columns
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table

Names = str | os.PathLike[str] | Sequence[str]  # a file, or the names themselves


@dataclass(frozen=True, eq=False)
class Corpus:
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

        The sheet for `counting` is a draw of its own, from all that a funnel counts, labelled or not.
        """
        cells, purpose = self._cells, COUNTING if counting else TRAINING
        eligible = ~retweets(cells.text) if counting else np.array(cells.label) == ""
        rows = np.flatnonzero(self.posts[MARKED].to_numpy() & eligible)
        keys = (f"{purpose} {cells.id[row]} {cells.text[row]}" for row in rows)
        return sheet_of(cells, rows[lottery(keys, self._settings.seed)], size, purpose)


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
) -> Corpus:
    """Keeps the users who mention a product, and marks those posts. Without `products`, all are marked."""
    settings, named = reading_settings(overrides), None if products is None else _phrases(products)
    table = with_labels(data, labels, settings)
    cells, reason = read_cells(table, settings, ("text",)), np.full(len(table.frame), "", object)
    texts, users = np.array(cells.text, object), np.array(cells.user, object)

    def drop(why: str, which: np.ndarray) -> None:
        reason[which & (reason == "")] = why

    drop("duplicate", _duplicates(cells))
    if not keep_spam:
        spam, distinct = np.zeros((2, len(cells)), bool), reason == ""
        words = SPAM_WORDS if spam_words is None else _phrases(spam_words)
        spam[:, distinct] = find_spam(texts[distinct].tolist(), users[distinct].tolist(), words)
        drop("spam user", spam[1])
        drop("spam post", spam[0])
    if drop_retweets:
        drop("retweet", retweets(cells.text))
    found = np.array(["; ".join(named(text)) if named else "" for text in texts], object)
    marked = (found != "") | (named is None)
    wanted = set(users[keep_users | (marked & (reason == ""))]) - {""}
    drop("no product from this user", ~marked & ~pd.Series(users).isin(wanted).to_numpy())
    if reason.all():
        tally = ", ".join(f"{why}: {count:,}" for why, count in Counter(reason).most_common())
        raise UserError(f"No post is left ({tally}). Check the products' names and the text column.")

    posts = _with_ids(table, cells, settings).assign(
        **({PRODUCT: found} if named else {}), **{MARKED: marked}
    )
    dropped = table.frame.assign(dropped_because=reason)[reason != ""]
    return Corpus(posts[reason == ""].reset_index(drop=True), dropped.reset_index(drop=True), settings)


def _phrases(names: Names) -> Phrases:
    if isinstance(names, str | os.PathLike):
        return read_phrases(Path(names).expanduser())
    return Phrases([name] for name in names)


def _duplicates(cells: Cells) -> np.ndarray:
    """A user's text again, with one id or time or from five words on. A labelled or the first copy stays."""
    posts = pd.DataFrame(
        {"user": cells.user, "text": [" ".join(text.split()) for text in cells.text]}, dtype=object
    )
    long = posts["text"].map(lambda text: text.count(" ") >= 4)
    order = np.lexsort((cells.time, np.array(cells.label) == ""))
    again = posts.iloc[order].duplicated() & long
    for same in (pd.Series(cells.id, dtype=object).replace("", None), pd.Series(cells.time)):
        again |= posts.assign(same=same).iloc[order].duplicated() & same.notna()
    return again.sort_index().to_numpy()


def _with_ids(table: Table, cells: Cells, settings: ConfigDict) -> pd.DataFrame:
    """A sheet needs ids. Those made here follow from the post alone, so they hold for a later export too."""
    if "id" in find_columns(list(table.frame), settings.columns, (), table.name) or "id" in table.frame:
        return table.frame
    ids = [f"p{digest(post)}" for post in zip(cells.user, cells.time.tolist(), cells.text, strict=True)]
    return pd.concat([pd.DataFrame({"id": ids}, table.frame.index, dtype=object), table.frame], axis=1)
