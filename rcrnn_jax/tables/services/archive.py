"""What an X archive keeps beside its tweets."""

import json
import re
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from rcrnn_jax.errors import UserError

TWEET_FILES = re.compile(r"tweets?(-part\d+)?\.js")


class Archive:
    def __init__(self, tweets: Any) -> None:
        """`tweets` is one of its files of tweets, on disk or in a zip file."""
        self._tweets = tweets.absolute() if isinstance(tweets, Path) else tweets

    @cached_property
    def owner(self) -> str:
        """The name in account.js or, without that, a name that the files of tweets share."""
        account = self._tweets.parent / "account.js"
        if account.exists() and (found := re.search(rb'"username"\s*:\s*"(\w+)"', account.read_bytes())):
            return found[1].decode()
        return f"{self._tweets.parent.name}/" + re.sub(r"(-part\d+)?\..*", "", self._tweets.name)

    def whole_text(self, text: str, time: str) -> str:
        """A long post is cut short among the tweets. Only its time links it to its whole text."""
        if "…" not in text or not self._long_texts:
            return text
        return self._long_texts.get(datetime.strptime(time, "%a %b %d %H:%M:%S %z %Y"), text)

    @cached_property
    def _long_texts(self) -> dict[datetime, str]:
        if not (file := self._tweets.parent / "note-tweet.js").exists():
            return {}
        try:
            notes = [entry["noteTweet"] for entry in json.loads(file.read_bytes().partition(b"=")[2])]
            return {
                datetime.fromisoformat(n["createdAt"]).replace(microsecond=0): n["core"]["text"]
                for n in notes
            }
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{file} cannot be read. Delete it to take long posts as they were cut."
            ) from error
