"""Which preset `train` takes when none is named."""

from collections import Counter
from collections.abc import Mapping
from statistics import median

from ml_collections import ConfigDict

from rcrnn_jax.config import NO_INPUTS, ConfigLike, flatten, get_config
from rcrnn_jax.console import log
from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.posts import split_name

_FEW_LABELS = 1000  # to train on
_MOST_SCORED = 10_000  # a transformer would take long over more dev and test posts
_LONG_TIMELINE = 8  # labelled posts of one user, from which context may be worth more than the transformer


def names_no_model(config: ConfigLike) -> bool:
    """Whether it says only how to read and measure the posts."""
    if not isinstance(config, Mapping | None):
        return False
    keys = flatten(config or {})
    return all(
        key in ("seed", "measure") or (key.startswith("data.") and key not in NO_INPUTS) for key in keys
    )


def default_for(cells: Cells, settings: ConfigLike, has_examples: bool) -> ConfigDict:
    """`settings` name no model."""
    fast, few = (get_config(name, flatten(settings or {})) for name in ("fast", "few"))  # type: ignore[arg-type]
    if has_examples:
        log.info("With examples, the preset is `few`: a linear model on a frozen transformer.")
        return few
    labelled = [row for row, label in enumerate(cells.label) if label]
    users = [cells.user[row] for row in labelled if split_name(cells.split[row]) not in ("dev", "test")]
    count, of_user = min(len(users), fast.data.train_size or len(users)), Counter(filter(None, users))
    if not 0 < count <= _FEW_LABELS or len(labelled) - len(users) > _MOST_SCORED:
        return fast
    if median(of_user[user] for user in users) >= _LONG_TIMELINE:
        log.info(
            "The labelled timelines are long, so the preset is `fast`. For few labels, also try --config few."
        )
        return fast
    log.info(
        f"With {count:,} labels to train on, the preset is `few`: a linear model on a frozen transformer. It "
        "tags slowly, which `rcrnn distill` mends. For the small network, add --config fast."
    )
    return few
