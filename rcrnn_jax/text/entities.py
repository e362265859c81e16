"""Names of people, organisations and places, found by a spaCy pipeline."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from rcrnn_jax.errors import UserError, import_extra
from rcrnn_jax.files import digest, write_json

Name = tuple[int, int, str]  # where it starts and ends, and its kind

# The three kinds of the paper's tagger, from the labels of WikiNER and OntoNotes. Words are lower-cased
# before they are counted, so none can be taken for these.
_KINDS = {"PER": "PERSON", "PERSON": "PERSON", "ORG": "ORGANIZATION", "LOC": "LOCATION", "GPE": "LOCATION"}


class EntityTagger:
    def __init__(self, source: str | Path) -> None:
        """`source` is an installed pipeline's name, or a folder."""
        spacy = import_extra("spacy", "entities", "linear.entities")
        try:
            self._pipeline = spacy.load(source)
        except OSError as error:
            raise UserError(
                f"linear.tagger '{source}' is no spaCy pipeline here. Give its folder, or install it: "
                f"python -m spacy download {source}"
            ) from error
        if not {"ner", "entity_ruler"} & set(self._pipeline.pipe_names):
            raise UserError(f"The spaCy pipeline '{source}' finds no names. Change linear.tagger.")
        self._own_strings = list(self._pipeline.vocab.strings)

    def save(self, folder: Path) -> None:
        """spaCy remembers every token that it has read. Those are left out."""
        self._pipeline.to_disk(folder)
        write_json(folder / "vocab/strings.json", self._own_strings)

    @cached_property
    def fingerprint(self) -> str:
        return digest(memoryview(self._pipeline.to_bytes(exclude=["vocab", "meta", "config"])))

    def __call__(self, texts: Iterable[str]) -> Iterator[list[Name]]:
        whole = (text.encode(errors="replace").decode() for text in texts)  # spaCy refuses half an emoji
        for post in self._pipeline.pipe(whole):
            yield [(e.start_char, e.end_char, _KINDS[e.label_]) for e in post.ents if e.label_ in _KINDS]
