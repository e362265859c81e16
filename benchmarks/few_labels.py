"""`train` with few labels or none: python benchmarks/few_labels.py WHAT TABLE.csv EXAMPLES.csv [--split dev]

  scores  macro F1 with 0, 100 and 300 labels, with and without the examples
  replay  three sheets of suggested posts against random ones, where 96.6% of the posts are none
  setfit  the command on 300 labels beside SetFit on the same encoder (pip install setfit)

Draw d of size n is the first n training posts in the order of sha1("d-ID"), as text and label alone.
"""

import argparse
import hashlib
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from processes import rcrnn
from sklearn.metrics import f1_score

DRAWS, SEEDS, SHEETS, SHEET, NONE_SHARE = 3, 10, 3, 100, 0.966
NONE = ("N", "none")


def drawn(table: pd.DataFrame, draw: int, size: int) -> pd.DataFrame:
    train = table[table["split"] == "train"]
    order = np.argsort([hashlib.sha1(f"{draw}-{each}".encode()).hexdigest() for each in train["id"]])
    return train.iloc[order[:size]][["text", "label"]]


def macro_f1(held_out: pd.DataFrame, tags: object) -> float:
    return 100 * f1_score(
        held_out["label"], tags, labels=sorted(set(held_out["label"]) - set(NONE)), average="macro"
    )


def product(known: dict[str, np.ndarray] | None = None) -> object:
    """The package, quiet, and with a memory for vectors: all these models have one encoder."""
    import rcrnn_jax
    from rcrnn_jax.console import log
    from rcrnn_jax.methods import frozen
    from rcrnn_jax.models.sentences import SentenceEncoder

    encode, known = SentenceEncoder.__call__, known or {}

    def remembered(self: SentenceEncoder, texts: np.ndarray, description: str = "") -> np.ndarray:
        if new := sorted(set(texts) - known.keys()):
            known.update(zip(new, encode(self, np.array(new, object)), strict=True))
        return np.array([known[text] for text in texts])

    SentenceEncoder.__call__, frozen.read_layers = remembered, cache(frozen.read_layers)
    log.setLevel("WARNING")
    return rcrnn_jax


def scores(package, table: pd.DataFrame, held_out: pd.DataFrame, examples: str) -> None:
    for size, given in ((100, None), (300, None), (0, examples), (100, examples), (300, examples)):
        found = []
        for draw in range(DRAWS):
            posts = drawn(table, draw, size) if size else drawn(table, draw, 300)[["text"]]
            tags = package.train(posts, examples=given).predict(held_out[["text"]])["predicted"]
            found.append(macro_f1(held_out, tags))
        name = f"{size} labels" + " and the examples" * bool(given)
        print(f"{name:28} {np.mean(found):.1f} ± {np.std(found, ddof=1):.1f}", flush=True)


def replay(package, table: pd.DataFrame, held_out: pd.DataFrame, examples: str) -> None:
    train, rows = table[table["split"] == "train"].set_index("id", drop=False), []
    none = train[train["label"].isin(NONE)]
    for seed in range(SEEDS):
        others = train.drop(none.index).sample(round(len(none) * (1 / NONE_SHARE - 1)), random_state=seed)
        posts = pd.concat([none, others]).sample(frac=1, random_state=seed)[["id", "text"]]
        suggested = None
        for _ in range(SHEETS):
            tagger = package.train(posts, labels=suggested, examples=examples)
            sheet = package.suggest(tagger, posts, SHEET, labels=suggested)
            suggested = pd.concat([suggested, sheet.assign(label=train["label"][sheet["id"]].tolist())])
        row = []
        for labels in (suggested, train.loc[posts["id"][: SHEETS * SHEET], ["id", "text", "label"]]):
            tags = package.train(posts, labels=labels, examples=examples).predict(held_out[["text"]])[
                "predicted"
            ]
            row += (~labels["label"].isin(NONE)).sum(), macro_f1(held_out, tags)
        rows.append(row)
    results = pd.DataFrame(rows, columns=["found", "F1", "found at random", "F1 at random"])
    print(pd.concat([results, results.agg(["mean", "std"])]).round(1))
    wins = (results["F1"] > results["F1 at random"]).sum()
    print(f"The suggested posts gave the better model in {wins} of {SEEDS} seeds.")


def setfit(table: pd.DataFrame, held_out: pd.DataFrame) -> None:
    """SetFit takes 150 steps of 16 pairs and a balanced head. Its time is without importing and loading."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    from rcrnn_jax.presets import PRESETS

    posts = drawn(table, 0, 300)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        posts.to_csv(folder / "posts.csv", index=False)
        held_out[["text"]].to_csv(folder / "new.csv", index=False)
        seconds = rcrnn("train", "--data", folder / "posts.csv", "--workdir", folder / "run").seconds
        rcrnn(
            "predict",
            "--model",
            folder / "run",
            "--data",
            folder / "new.csv",
            "--output",
            folder / "tags.csv",
        )
        tags = pd.read_csv(folder / "tags.csv", keep_default_na=False)["predicted"]
        print(f"rcrnn train: {macro_f1(held_out, tags):.1f} in {seconds:.0f} s", flush=True)

        model = SetFitModel.from_pretrained(
            PRESETS["few"]["vectors.source"], head_params={"class_weight": "balanced"}
        )
        arguments = TrainingArguments(
            folder / "setfit", batch_size=16, max_steps=150, save_strategy="no", report_to="none"
        )
        prefixed = Dataset.from_dict(
            {"text": ("query: " + posts["text"]).tolist(), "label": posts["label"].tolist()}
        )
        began = time.perf_counter()
        Trainer(model, arguments, prefixed).train()
        seconds = time.perf_counter() - began
        tags = model.predict(("query: " + held_out["text"]).tolist())
        print(f"SetFit: {macro_f1(held_out, tags):.1f} in {seconds:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", nargs="+", choices=("scores", "replay", "setfit"))
    parser.add_argument("table")
    parser.add_argument("examples")
    parser.add_argument("--split", default="test")
    flags = parser.parse_args()
    frame = pd.read_csv(flags.table, dtype=str, keep_default_na=False)
    scored, package = frame[frame["split"] == flags.split], product()
    for what in flags.what:
        if what == "setfit":
            setfit(frame, scored)
        else:
            {"scores": scores, "replay": replay}[what](package, frame, scored, flags.examples)
