"""Parquet files."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.table import CHUNK_ROWS, Origin, Reading, Table


def read(reading: Reading) -> Iterator[Table]:
    import pyarrow.parquet as pq

    done = 0
    try:
        file = pq.ParquetFile(reading.file)
        class_names = _class_names(file.schema_arrow)
        for batch in file.iter_batches(CHUNK_ROWS) if file.metadata.num_rows else [file.read()]:
            frame = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
            for column in class_names.keys() & set(frame):
                named = [_named(cell, class_names[column]) for cell in batch[column].to_pylist()]
                frame[column] = pd.Series(named, dtype=object)
            frame = frame.assign(
                **{name: value for name, value in _partition(reading.name) if name not in frame}
            )
            yield Table(frame, reading.name, [Origin(reading.name, "row", done + 1 + np.arange(len(frame)))])
            done += len(frame)
    except pa.ArrowException as error:
        raise UserError(f"{reading.name} is not a whole Parquet file: {error}") from error


def _partition(path: str) -> Iterator[tuple[str, str]]:
    """Spark and Arrow keep a partitioned table's columns in its folders' names, as in `split=train`."""
    for folder in itertools.takewhile(lambda name: "=" in name, reversed(Path(path).parent.parts)):
        name, _, value = folder.partition("=")
        yield name, "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str | None]]:
    """Hugging Face stores a class as its number, or -1 for no label, and the names in the metadata."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        inner = {name: f[0] if isinstance(f, list) else f.get("feature", f) for name, f in features.items()}
        return {
            name: {-1: None, **dict(enumerate(feature["names"]))}
            for name, feature in inner.items()
            if feature.get("_type") == "ClassLabel"
        }
    except (KeyError, ValueError, TypeError, AttributeError, IndexError):
        return {}


def _named(cell: Any, names: dict[int, str | None]) -> Any:
    return [_named(each, names) for each in cell] if isinstance(cell, list) else names.get(cell, cell)
