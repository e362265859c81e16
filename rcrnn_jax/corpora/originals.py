"""Public corpora in the files that their authors distribute, as tables of posts."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rcrnn_jax.corpora import replab_joining
from rcrnn_jax.errors import UserError

_EMOTIONS = ("none", "anger", "disgust", "fear", "happiness", "sadness", "surprise")
_DIALOGUE_SPLITS = {"train": "train", "validation": "dev", "test": "test"}
_SENTENCE = re.compile(r'^(\d+)\t".*?<e1>(.*)</e2>.*\n(\S+)', re.MULTILINE)


def find(folder: Path, pattern: str) -> Path:
    """The one nearest the top, at any depth."""
    found = sorted(folder.rglob(pattern), key=lambda path: (len(path.parts), path))
    if not found:
        raise FileNotFoundError(pattern)
    return found[0]


def dailydialog_files(folder: Path) -> list[Path]:
    return [find(folder, f"{name}.zip") for name in _DIALOGUE_SPLITS]


def dailydialog(files: list[Path]) -> pd.DataFrame:
    """A dialogue is a user, and its turns are posts."""

    def posts() -> Iterator[tuple[str, ...]]:
        for path, (name, split) in zip(files, _DIALOGUE_SPLITS.items(), strict=True):
            texts, emotions = (
                zipfile.Path(path, f"{name}/dialogues_{kind}{name}.txt").read_bytes().strip().split(b"\n")
                for kind in ("", "emotion_")
            )
            for number, (line, labels) in enumerate(zip(texts, emotions, strict=True)):
                # One training dialogue has a turn more than it has labels. The published count leaves it out.
                turns = zip(line.decode().split("__eou__")[:-1], labels.split(), strict=False)
                for turn, (text, label) in enumerate(turns):
                    yield (
                        f"{split}-{number}-{turn}",
                        f"{split}-{number}",
                        text.strip(),
                        _EMOTIONS[int(label)],
                        split,
                    )

    try:
        return pd.DataFrame(posts(), columns=["id", "user", "text", "label", "split"], dtype=object)
    except (zipfile.BadZipFile, OSError, ValueError, IndexError) as error:
        raise UserError(
            f"The files in {files[0].parent} are not DailyDialog's ({error}). Fetch them again."
        ) from error


def semeval_files(folder: Path) -> list[Path]:
    return [find(folder, name) for name in ("TRAIN_FILE.TXT", "TEST_FILE_FULL.TXT")]


def semeval(files: list[Path]) -> pd.DataFrame:
    """The span from the first nominal to the second. Every tenth training sentence is dev."""
    rows = [
        (
            number,
            " ".join(re.sub(r"</?e[12]>", "", span).split()),
            label,
            split if split == "test" or int(number) % 10 else "dev",
        )
        for path, split in zip(files, ("train", "test"), strict=True)
        for number, span, label in _SENTENCE.findall(path.read_text(encoding="utf-8", errors="replace"))
    ]
    if not rows:
        raise UserError(f"The files in {files[0].parent} hold no SemEval sentences. Fetch them again.")
    return pd.DataFrame(rows, columns=["id", "text", "label", "split"], dtype=object)


def replab_files(folder: Path) -> list[Path]:
    """The folders of texts, of training and test labels, and of the tweets' details."""
    texts, train = find(folder, "texts"), find(folder, "training/labeled")
    top = train.parents[1]
    return [texts, train, find(top, "test/labeled"), *sorted(top.glob("*/tweet_info"))]


def replab_posts(folders: list[Path]) -> pd.DataFrame:
    texts, train, test, *info = folders
    return replab_joining.join(texts, train, test, info)
