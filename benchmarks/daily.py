"""What a tagger in daily use needs: python benchmarks/daily.py WHAT TABLE.csv MODEL [--split dev]

rare       a trained MODEL on held-out posts that are resampled to 96.6% none, before and after `calibrate`
overlaps   the table cut by time into thirty untidy files, with a kill, against one whole file
rising     a doubled complaint at one airline, and false alarms on shuffled dates
errors     flipped training labels among the first errors listed, beside cleanlab; MODEL is a preset
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import rcrnn_jax
from rcrnn_jax.analyst import review, trends
from rcrnn_jax.analyst.tagged import Wishes, read_tagged
from rcrnn_jax.console import log
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.methods.ensemble import Ensemble
from rcrnn_jax.runtime import keep_compiled_programs

NONE_SHARE, FILES, LATE_POSTS, SHUFFLES, FLIPPED = 0.966, 30, 12, 300, 0.05


def rare(table: pd.DataFrame, model: str, split: str) -> None:
    """The stream is drawn with replacement, so each post's scores are computed once."""
    tagger, posts = rcrnn_jax.load(model), table[table["split"] == split][["text", "label"]]
    none = posts["label"] == tagger.classes.none
    first = tagger.model.members[0].model if isinstance(tagger.model, Ensemble) else tagger.model
    known = dict(zip(posts["text"], first.scores(_posts(tagger, posts)), strict=True))
    first.scores = lambda given: np.array([known[text] for text in given.text])
    for share in (NONE_SHARE, 0.9, none.mean()):
        rows = []
        for seed in range(5):
            weights = np.where(none, share / none.sum(), (1 - share) / (~none).sum())
            stream = posts.sample(10_000, replace=True, weights=weights, random_state=seed)
            fitted = tagger.calibrated(stream[["text"]])
            rows.append([figure for each in (tagger, fitted) for figure in _figures(each, stream)])
        before, after = np.split(np.mean(rows, 0), 2)
        print(f"{share:.1%} none: macro F1, confidence, share right: {before.round(2)} > {after.round(2)}")


def _posts(tagger: rcrnn_jax.Tagger, frame: pd.DataFrame) -> object:
    return arrange(tagger.read(frame, None, None, ("text",)).cells, 0).posts


def _figures(tagger: rcrnn_jax.Tagger, stream: pd.DataFrame) -> tuple[float, float, float]:
    tagged = tagger.predict(stream).query(f"predicted != {tagger.classes.none!r}")
    right = (tagged["predicted"] == tagged["label"]).mean()
    return tagger.evaluate(stream, split="all")["macro_f1"], tagged["confidence"].mean(), right


def overlaps(table: pd.DataFrame, model: str, split: str) -> None:
    posts, rng = (
        table[["id", "user", "time", "text"]].sort_values("time", kind="stable"),
        np.random.default_rng(0),
    )
    moments = posts["time"].to_numpy()[np.linspace(0, len(posts), FILES - 1, dtype=int)[1:-1]]
    part = np.searchsorted(moments, posts["time"], "right")
    late = np.isin(
        np.arange(len(posts)),
        rng.choice(np.flatnonzero(posts["user"].duplicated(keep="last") & (part < 20)), LATE_POSTS),
    )
    part[late] += 3
    files = [
        posts[(part == index) | ((part == index - 1) & (rng.random(len(posts)) < 0.3))]
        for index in range(FILES - 2)
    ]
    files = [*files[:10], files[9], *files[10:], files[3]]
    with tempfile.TemporaryDirectory() as name:
        folder, tagged = Path(name), []
        command = [
            sys.executable,
            "-m",
            "rcrnn_jax",
            "predict",
            "--model",
            model,
            "--data",
            folder / "in.csv",
        ]
        command += "--output", folder / "out.csv", "--state", folder / "state.safetensors"
        for index, file in enumerate(files):
            file.to_csv(folder / "in.csv", index=False)
            if index == 15:
                with subprocess.Popen(command, stderr=subprocess.PIPE) as doomed:
                    doomed.stderr.readline()
                    time.sleep(0.3)
                    doomed.kill()
            subprocess.run(command, check=True, capture_output=True)
            tagged.append(pd.read_csv(folder / "out.csv", dtype={"id": str}, keep_default_na=False))
    found, whole = pd.concat(tagged).set_index("id"), rcrnn_jax.load(model).predict(posts).set_index("id")
    since = posts[late].groupby("user")["time"].min()
    excused = (found["time"] >= found["user"].map(since).fillna("9")).to_numpy()
    distance = abs(
        found.filter(like="score_").to_numpy() - whole.filter(like="score_").loc[found.index].to_numpy()
    ).max(1)
    differing = found["predicted"].to_numpy() != whole["predicted"][found.index].to_numpy()
    print(f"{len(files)} files, {len(found):,} rows, {found.index.nunique():,} of {len(whole):,} posts.")
    print(
        f"{excused.sum()} rows are late or follow a late post, and {differing[excused].sum()} of their tags "
        "differ."
    )
    print(
        f"Of the others {differing[~excused].sum()} tags differ, and the scores by at most "
        f"{distance[~excused].max():.0e}."
    )


def rising(table: pd.DataFrame, model: str, split: str) -> None:
    tagged = rcrnn_jax.load(model).predict(table[["id", "user", "time", "text"]])
    names = tagged["text"].str.extract(
        r"(united|usairways|americanair|southwestair|jetblue|virginamerica)", re.IGNORECASE
    )
    tagged, rng = tagged.assign(airline=names[0].str.lower()), np.random.default_rng(0)

    def rises(frame: pd.DataFrame) -> pd.DataFrame:
        return trends.rising(read_tagged(frame, None, Wishes(by="airline"), None))

    def shuffled() -> pd.DataFrame:
        return tagged.assign(time=rng.permutation(tagged["time"]))

    print(f"As it is:\n{rises(tagged)}")
    last_days = sorted(set(tagged["time"].str[:10]))[-2]
    for airline, label in (
        ("united", "Late Flight"),
        ("united", "Lost Luggage"),
        ("jetblue", "Customer Service Issue"),
    ):
        hits = []
        for frame in (tagged, *(shuffled() for _ in range(10))):
            planted = frame[
                (frame["airline"] == airline) & (frame["predicted"] == label) & (frame["time"] >= last_days)
            ]
            found = rises(pd.concat([frame, planted.assign(id="new" + planted["id"])]))
            hits.append(((found["group"] == airline) & (found["class"] == label)).any())
        print(
            f"{label} doubled at {airline}: found {hits[0]} on the real dates, and in {sum(hits[1:])} of 10 "
            "shuffles."
        )
    print(
        f"False alarms in {sum(len(rises(shuffled())) > 0 for _ in range(SHUFFLES))} of {SHUFFLES} shuffles."
    )


def errors(table: pd.DataFrame, preset: str, split: str) -> None:
    from cleanlab.filter import find_label_issues

    names = np.unique(table["label"])
    for seed in range(3):
        rng, train = np.random.default_rng(seed), np.flatnonzero(table["split"] == "train")
        flipped, noisy = rng.choice(train, round(FLIPPED * len(train)), replace=False), table.copy()
        others = np.searchsorted(names, table["label"][flipped]) + rng.integers(1, len(names), len(flipped))
        noisy.loc[flipped, "label"] = names[others % len(names)]
        tagger, posts, probabilities = review.held_out_probabilities(
            rcrnn_jax.train(noisy, preset), noisy.iloc[train], None, None
        )
        known = np.flatnonzero(~np.isnan(probabilities[:, 0]))
        gold = tagger.classes.number(posts.label)[0][known]
        theirs = find_label_issues(
            gold, probabilities[known], return_indices_ranked_by="self_confidence", n_jobs=1
        )
        ours = review.likeliest_errors(gold, probabilities[known])[0]
        wrong = np.isin(posts.id[known], table["id"][flipped])
        found = (
            f"{wrong[ours[:n]].sum()} against {wrong[theirs[:n]].sum()} of the first {n}"
            for n in (50, 100, len(flipped))
        )
        print(f"Seed {seed}: {'; '.join(found)}.", flush=True)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (rare, overlaps, rising, errors)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=checks)
    parser.add_argument("table")
    parser.add_argument("model")
    parser.add_argument("--split", default="test")
    flags = parser.parse_args()
    keep_compiled_programs()
    log.setLevel("WARNING")
    checks[flags.what](pd.read_csv(flags.table, dtype=str, keep_default_na=False), flags.model, flags.split)
