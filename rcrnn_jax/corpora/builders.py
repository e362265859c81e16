"""TensorFlow Datasets builders. They download nothing and need no TensorFlow; an example is a post."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds
from ml_collections import ConfigDict

from rcrnn_jax.config import READING_KEYS, flatten, reading_settings
from rcrnn_jax.corpora import originals
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import BUILT_IN_CORPUS, digest, file_digest
from rcrnn_jax.tables.columns import find_columns
from rcrnn_jax.tables.reading import read_table
from rcrnn_jax.tables.sources import SPLIT_NAMES, Source
from rcrnn_jax.tables.table import Options

FIELDS = ("id", "user", "speaker", "time", "text", "label", "split", "entity", "language")  # as written


class PostsBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A builder's config is named after its files' content, so a changed file is never served stale."""

    VERSION = tfds.core.Version("2.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = ""

    def __init__(
        self, path: str | Path | None = None, settings: ConfigDict | None = None, **options: Any
    ) -> None:
        """`path` holds the original files; by default, TFDS's manual folder. `settings` is config.data."""
        root = Path(options.get("data_dir") or tfds.core.constants.DATA_DIR).expanduser()
        path, self._settings = (
            Path(path).expanduser() if path else root / "downloads/manual",
            reading_settings({}),
        )
        try:
            self._files = self.files(path)
        except FileNotFoundError as error:
            raise UserError(f"{path} has no {error}. {self.MANUAL_DOWNLOAD_INSTRUCTIONS}") from error
        if settings is not None and isinstance(self, RcrnnTable):
            self._settings = settings
        reading = {
            key: value
            for key, value in flatten(self._settings, "data.").items()
            if key.startswith(READING_KEYS)
        }
        config = tfds.core.BuilderConfig(name=digest(reading, *map(_content, self._files)))
        super().__init__(config=config, file_format="array_record", **options)

    def files(self, path: Path) -> list[Path]:
        raise NotImplementedError

    def source(self, files: list[Path]) -> Source:
        return files

    def _info(self) -> Any:
        features = dict.fromkeys(FIELDS, tfds.features.Text()) | {"row": np.int64}
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            disable_shuffling=True,
        )

    def _split_generators(self, _: Any) -> dict[str, Iterator[tuple[int, dict[str, Any]]]]:
        """Posts without a split are under `train`, with a blank `split` field."""
        table = read_table(self.source(self._files), Options.of(self._settings))
        roles = find_columns(list(table.frame), self._settings.columns, ("text",), table.name)
        found = {
            name: name for name in FIELDS if name in table.frame and name not in self._settings.columns
        } | roles
        frame = pd.DataFrame(
            {name: table.strings(found[name]) if name in found else "" for name in FIELDS}, dtype=object
        )
        homes = frame["split"].map(lambda cell: SPLIT_NAMES.get(cell.strip().casefold(), "train"))
        frame = frame.map(lambda cell: cell.encode(errors="replace"))
        return {name: self._generate_examples(part) for name, part in frame.groupby(homes)}

    def _generate_examples(self, posts: pd.DataFrame) -> Iterator[tuple[int, dict[str, Any]]]:
        for row, post in zip(posts.index.tolist(), posts.to_dict("records"), strict=True):
            yield row, post | {"row": row}


def _content(path: Path) -> list[str]:
    return list(map(file_digest, sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]))


class RcrnnStarter(PostsBuilder):
    """The built-in corpus: fictional timelines with purchase stages, model-written and model-labelled."""

    def files(self, path: Path) -> list[Path]:
        return [BUILT_IN_CORPUS]


class RcrnnTable(PostsBuilder):
    """A table of your own, in any format that the commands read."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = "Name your file or folder, as in tfds:table:posts.csv."

    def files(self, path: Path) -> list[Path]:
        if not path.exists():
            raise FileNotFoundError("table")
        return [path]


class RcrnnDailydialog(PostsBuilder):
    """DailyDialog, with the emotions that Li et al. 2017 labelled. CC BY-NC-SA 4.0."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Get ijcnlp_dailydialog.zip from http://yanran.li/dailydialog and unpack it there, which gives "
        "train.zip, validation.zip and test.zip. Name another folder with tfds:dailydialog:FOLDER."
    )

    def files(self, path: Path) -> list[Path]:
        return originals.dailydialog_files(path)

    def source(self, files: list[Path]) -> Source:
        return originals.dailydialog(files)


class RcrnnSemeval2010(PostsBuilder):
    """SemEval-2010 Task 8, with the relations that Hendrickx et al. 2010 labelled. CC BY 3.0."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Get SemEval2010_task8_all_data.zip from its organisers (https://aclanthology.org/S10-1006) "
        "and unpack it there. Name another folder with tfds:semeval2010:FOLDER."
    )

    def files(self, path: Path) -> list[Path]:
        return originals.semeval_files(path)

    def source(self, files: list[Path]) -> Source:
        return originals.semeval(files)


class RcrnnReplab(PostsBuilder):
    """RepLab's tweets, labelled by its annotators: dimensions from the 2014 files, polarity from 2013's."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Get the corpus from http://nlp.uned.es/replab2013 and unpack it there, which gives "
        "training/labeled and test/labeled. Put tables with each tweet's id and text in texts/. "
        "Name another folder with tfds:replab:FOLDER."
    )

    def files(self, path: Path) -> list[Path]:
        return originals.replab_files(path)

    def source(self, files: list[Path]) -> Source:
        return originals.replab_posts(files)


BUILDERS: dict[str, type[PostsBuilder]] = {
    "starter": RcrnnStarter,
    "table": RcrnnTable,
    "dailydialog": RcrnnDailydialog,
    "semeval2010": RcrnnSemeval2010,
    "replab": RcrnnReplab,
}
