"""Small corpora and configs that several test files use."""

import re
import shlex
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import rcrnn_jax
from rcrnn_jax.cli.main import main
from rcrnn_jax.config import reading_settings
from rcrnn_jax.data.cells import read_cells
from rcrnn_jax.data.dataset import load_dataset
from rcrnn_jax.data.loader import open_table
from rcrnn_jax.text.words import Words

CASES = Path(__file__).with_name("fixtures") / "cases"
NINE_O_CLOCK = 1710406800  # on 14 March 2024
CUES = {"B": "bought", "D": "want", "N": "weather"}
STORED_POSTS = [{"user": "u", "text": text} for text in ("w1 bought w2 :)", "@a want w3 sooooo", "")]
SMALL = {
    "vectors.source": "random",
    "vectors.dim": 8,
    "encoder.filters": 6,
    "encoder.hidden": 4,
    "sequence.hidden": 5,
    "train.batch_posts": 16,
    "train.window": 4,
    "train.epochs": 2,
    "train.optimizer": "adam",
    "train.learning_rate": 0.02,
    "train.precision": "float32",
    "text.max_words": 32,
}


def small_config(overrides=None):
    return rcrnn_jax.get_config("paper", SMALL | (overrides or {}))


def small_flags(overrides=None):
    return [
        "--config=paper",
        *(f"--config.{key}={value}" for key, value in (SMALL | (overrides or {})).items()),
    ]


def timelines(users=80, seed=0):
    """Posts whose label shows in one cue word among filler."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        for day in range(rng.integers(1, 5)):
            label = str(rng.choice(list(CUES), p=[0.25, 0.25, 0.5]))
            words = [f"w{i}" for i in rng.integers(30, size=rng.integers(0, 8))] + [CUES[label]]
            text, split = (
                " ".join(rng.permutation(words)),
                ["train", "train", "train", "dev", "test"][user % 5],
            )
            rows.append((str(len(rows)), f"u{user}", f"2024-01-{day + 1:02}", text, label, split))
    return pd.DataFrame(rows, columns=["id", "user", "time", "text", "label", "split"])


def dataset(data, overrides=None):
    return load_dataset(data, rcrnn_jax.get_config(overrides).data)


def as_words(posts):
    """Lists of words, just as they are."""
    ids, distinct = pd.factorize(np.array([word for post in posts for word in post], object))
    return Words(ids, np.array([len(post) for post in posts], int), list(distinct))


def scores(tagger, data):
    return tagger.predict(data).filter(like="score_").to_numpy()


def assert_same_weights(one, other, tolerance=0.0):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=tolerance), one, other)


def run_command(capsys, *words):
    """The exit status, standard output and standard error of `rcrnn`, run in this process."""
    status = 0
    capsys.readouterr()
    try:
        main([str(word) for word in words])
    except SystemExit as stop:
        status = stop.code
    return status, *capsys.readouterr()


def hints(message):
    """The flags that a message offers, in its order. Those that stand together are one hint."""
    flag = (
        r"""(?:'--[^']*'|--(?:config\.|old_results)\S*[^\s.,;]|--(?:encoding|split) [\w-]+|--skip_bad_rows)"""
    )
    return [shlex.split(found) for found in re.findall(rf"{flag}(?: {flag})*", message.splitlines()[-1])]


def refusal(capsys, *words):
    """The message of a command that must end with status 2 and no output."""
    status, out, err = run_command(capsys, *words)
    assert (status, out) == (2, ""), err
    return err.splitlines()[-1]


def succeeds(capsys, *words):
    status, out, err = run_command(capsys, *words)
    assert status == 0, err
    return out, err


def cells(source, **settings):
    chosen = reading_settings({f"data.{key.replace('__', '.')}": value for key, value in settings.items()})
    return read_cells(open_table(source, chosen), chosen, ["text"], dates=True)


def written(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True, parents=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name
