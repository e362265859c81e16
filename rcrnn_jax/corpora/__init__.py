"""Named corpora, through TensorFlow Datasets: `tfds:NAME` or `tfds:NAME:PATH` wherever a file may stand."""

from ml_collections import ConfigDict

from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.sources import Source, paths_in


def resolve(source: Source, settings: ConfigDict) -> Source:
    """A named corpus as a table, and any other source as it is. `settings` is config.data."""
    paths = paths_in(source)
    if not any(str(path).startswith("tfds:") for path in paths):
        return source
    if len(paths) > 1:
        raise UserError("A tfds: corpus stands alone. Give it without other files.")
    from rcrnn_jax.corpora.loading import load_corpus  # TFDS is slow to import

    name, _, path = str(paths[0]).removeprefix("tfds:").partition(":")
    return load_corpus(name, path, settings)
