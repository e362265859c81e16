"""A builder's examples as a table."""

import contextlib
import logging
import sys
from pathlib import Path

import filelock
import pandas as pd
import tensorflow_datasets as tfds
from ml_collections import ConfigDict

from rcrnn_jax.corpora.builders import BUILDERS, FIELDS
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.table import Table


def load_corpus(name: str, path: str, settings: ConfigDict) -> Table:
    """Builds it on first use. The rows have the order of the original, and no column that is all blank."""
    if name not in BUILDERS:
        raise UserError(f"There is no corpus tfds:{name}. Choose from: {', '.join(BUILDERS)}.")
    logging.getLogger("absl").setLevel(
        logging.ERROR
    )  # it warns of every config that is not listed in advance
    (home := Path(tfds.core.constants.DATA_DIR).expanduser()).mkdir(parents=True, exist_ok=True)
    # A sweep's workers may all ask at once. TFDS prints its progress, and standard output is for results.
    with filelock.FileLock(home / ".lock-rcrnn"), contextlib.redirect_stdout(sys.stderr):
        builder = BUILDERS[name](path, settings)
        if not builder.is_prepared():
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    posts = [
        post for split in builder.as_data_source().values() for post in split.__getitems__(range(len(split)))
    ]
    frame = pd.DataFrame(posts).sort_values("row")[list(FIELDS)].map(bytes.decode).astype(object)
    frame = frame.loc[:, (frame != "").any() | (frame.columns == "text")].reset_index(drop=True)
    chosen = {role: column for role, column in settings.columns.items() if column and name == "table"}
    return Table(frame.rename(columns=chosen), f"tfds:{name}")
