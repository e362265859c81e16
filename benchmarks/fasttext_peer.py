"""fastText with word bigrams, the tagging speed to approach.

python benchmarks/fasttext_peer.py train TABLE MODEL
python benchmarks/fasttext_peer.py predict POSTS MODEL OUTPUT

Arrow reads, lower-cases and writes. It adds the best label and its probability, and reads no timelines.
"""

import sys
import tempfile

import fasttext
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv


def read(path: str) -> tuple[pa.Table, list[str]]:
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(("id", "user", "time", "label"), pa.string()))
    table = csv.read_csv(path, None, csv.ParseOptions(newlines_in_values=True), as_text)
    return table, pc.replace_substring(pc.utf8_lower(table["text"]), "\n", " ").to_numpy().tolist()


def train(path: str, model: str) -> None:
    table, texts = read(path)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        labels = (label.replace(" ", "_") for label in table["label"].to_pylist())
        file.writelines(f"__label__{label} {text}\n" for label, text in zip(labels, texts, strict=True))
        file.flush()
        sizes = {
            "wordNgrams": 2,
            "bucket": 200_000,
        }  # with its usual two million, it loads and tags more slowly
        fasttext.train_supervised(file.name, epoch=25, lr=0.5, verbose=0, **sizes).save_model(model)


def predict(path: str, model: str, output: str) -> None:
    table, texts = read(path)
    labels, chances = fasttext.load_model(model).predict(texts)
    table = table.append_column("predicted", pa.array([label for (label,) in labels]))
    csv.write_csv(table.append_column("confidence", pa.array(np.concatenate(chances))), output)


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
