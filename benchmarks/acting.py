"""Checks what a person acts on, beside the tags. The table needs a split column.

python benchmarks/acting.py calibration TABLE MODEL   `confidence`, and a wanted precision of 80%
python benchmarks/acting.py deletion TABLE MODEL      `--explain` against random words
python benchmarks/acting.py replay TABLE              500 suggested labels against 500 random ones, from 300
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

import rcrnn_jax
from rcrnn_jax.console import log
from rcrnn_jax.tagging.explanations import SEPARATOR

BINS, WANTED, SEEDS, FIRST, MORE = 10, 80, 5, 300, 500


def calibration_error(tagged: pd.DataFrame) -> float:
    excess = tagged["confidence"] - (tagged["predicted"] == tagged["label"])
    return excess.groupby((tagged["confidence"] * BINS).astype(int)).sum().abs().sum() / len(tagged)


def calibration(posts: pd.DataFrame, tagger: rcrnn_jax.Tagger) -> None:
    tagged = tagger.predict(posts).query("label != ''")
    found = tagged[tagged["predicted"] != tagger.classes.none]
    print(f"ECE {calibration_error(tagged):.3f}; of {len(found):,} other tags {calibration_error(found):.3f}")
    for name in tagger.classes.of_interest:
        try:
            tagged = tagger.predict(posts, precision={name: WANTED})
        except rcrnn_jax.UserError as error:
            print(error)
            continue
        labels = tagged["label"][(tagged["predicted"] == name) & (tagged["label"] != "")]
        test = stats.binomtest((labels == name).sum(), len(labels))
        low, high = (100 * end for end in test.proportion_ci())
        print(f"{name}: {test.statistic:.1%} of {len(labels)}, {low:.0f} to {high:.0f}")


def deletion(posts: pd.DataFrame, tagger: rcrnn_jax.Tagger) -> None:
    tagged, rng = tagger.predict(posts["text"].tolist(), explain=True), np.random.default_rng(0)
    tagged, texts = tagged[tagged["explanation"] != ""], {"whole": [], "explaining": [], "random": []}
    for text, explanation in zip(tagged["text"], tagged["explanation"], strict=True):
        words, rest = text.split(), f" {' '.join(text.split())} "
        for phrase in explanation.split(SEPARATOR):
            rest = rest.replace(f" {phrase} ", " ", 1)
        kept = np.sort(rng.permutation(len(words))[: len(rest.split())])
        for name, each in zip(texts, (text, rest, " ".join(words[at] for at in kept)), strict=True):
            texts[name].append(each)
    own = np.arange(len(tagged)), [tagger.classes.names.index(name) for name in tagged["predicted"]]
    for name, each in texts.items():
        scores, words = tagger.predict(each).filter(like="score_").to_numpy()[own], " ".join(each).split()
        print(f"{name:10} {len(words) / len(each):.1f} words: {scores.mean():.3f} ± {stats.sem(scores):.3f}")


def replay(table: pd.DataFrame, split: str, preset: str) -> None:
    """Dev keeps its labels. The others are revealed through sheets, as a person would fill them in."""
    table, results = table.assign(id=table.index.astype(str)), []
    for seed in range(SEEDS):
        config = rcrnn_jax.get_config(preset, {"seed": seed})
        order = np.random.default_rng(seed).permutation(table.index[table["split"] == "train"])
        posts = table.assign(label=table["label"].mask(table.index.isin(order[FIRST:]), ""))
        first = rcrnn_jax.train(posts, config)
        sheet = rcrnn_jax.suggest(first, posts, MORE)
        sheet["label"] = table["label"][sheet["id"].astype(int)].tolist()
        sheets = table.loc[order[FIRST : FIRST + MORE], ["id", "text", "label"]], sheet
        taggers = [first, *(rcrnn_jax.train(posts, config, labels=each) for each in sheets)]
        results.append([tagger.metrics[split]["macro_f1"] for tagger in taggers])
    results = pd.DataFrame(results, columns=["first", "random", "suggested"]).eval(
        "gain = suggested - random"
    )
    print(pd.concat([results, results.agg(["mean", "std"])]).round(1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=("calibration", "deletion", "replay"))
    parser.add_argument("table")
    parser.add_argument("model", nargs="?", default="fast", help="a folder; for replay, a preset")
    parser.add_argument("--split", default="test")
    flags = parser.parse_args()
    log.setLevel("WARNING")
    frame = pd.read_csv(flags.table, dtype=str, keep_default_na=False)
    if flags.what == "replay":
        replay(frame, flags.split, flags.model)
    else:
        check = calibration if flags.what == "calibration" else deletion
        check(frame[frame["split"] == flags.split], rcrnn_jax.load(flags.model))
