"""Mastodon's statuses, and the outbox of an account's archive. Both hold their texts as HTML."""

from html.parser import HTMLParser
from typing import Any

from rcrnn_jax.tables.services.posts import Accounts, Json, Post, post, repost

_STATUS_LISTS = ("statuses", "ancestors", "descendants")  # of a search, and of a thread
_BLOCKS = ("p", "div", "blockquote", "pre", "ul", "ol", "h1", "h2", "h3", "h4", "h5", "h6")
_BREAKS = dict.fromkeys(_BLOCKS, "\n\n") | {"br": "\n", "li": "\n"}


def posts_in(record: Json, accounts: Accounts) -> list[Post] | None:
    if _is_status(record):
        return [_status(record)]
    if isinstance(record.get("orderedItems"), list):
        return [_activity(item) for item in record["orderedItems"] if item["type"] in ("Create", "Announce")]
    statuses = [each for key in _STATUS_LISTS if isinstance(record.get(key), list) for each in record[key]]
    return list(map(_status, statuses)) if statuses and all(map(_is_status, statuses)) else None


def _is_status(record: Any) -> bool:
    account = record.get("account") if isinstance(record, dict) else None
    return isinstance(account, dict) and "acct" in account and "content" in record


def _status(status: Json) -> Post:
    shown = status.get("reblog") or status
    text = _text(shown.get("spoiler_text"), shown["content"])
    if shown is not status:
        text = repost(shown["account"]["acct"], text)
    return post(status, status["id"], status["account"]["acct"], status["created_at"], text)


def _activity(activity: Json) -> Post:
    """Of a boost, an outbox has the address alone."""
    note = activity["object"]
    text = repost("user", note) if isinstance(note, str) else _text(note.get("summary"), note["content"])
    key = activity["id"] if isinstance(note, str) else note["id"]
    return post(activity, key, activity["actor"], activity["published"], text)


class _PlainText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        if self.parts and (tag == "br" or not self.parts[-1].endswith("\n")):
            self.parts += _BREAKS.get(tag, "")

    def handle_endtag(self, tag: str) -> None:
        if tag != "br":
            self.handle_starttag(tag, ())

    def handle_data(self, data: str) -> None:
        self.parts.append(data)


def _text(warning: str | None, content: str) -> str:
    parser = _PlainText()
    parser.feed(content)
    parser.close()
    return "\n\n".join(filter(None, (warning, "".join(parser.parts).strip())))
