"""Bluesky's threads, feeds and search results, and the events of its Jetstream."""

from collections.abc import Iterator
from typing import Any

from rcrnn_jax.tables.services.posts import Accounts, Json, Post, post, repost

_NESTS = ("thread", "feed", "posts", "parent", "post", "replies")
_POSTS = "app.bsky.feed.post"
_NO_HANDLE = "handle.invalid"  # of every account whose handle could not be verified


def posts_in(record: Json, accounts: Accounts) -> list[Post] | None:
    if "did" in record and "time_us" in record and "kind" in record:
        return _event(record)
    return list(_posts(record, accounts)) if _is_bluesky(record) else None


def _event(event: Json) -> list[Post]:
    commit = event.get("commit") or {}
    if commit.get("collection") != _POSTS or commit["operation"] != "create":
        return []
    uri, record = f"at://{event['did']}/{_POSTS}/{commit['rkey']}", commit["record"]
    return [post(event, uri, event["did"], record["createdAt"], record["text"])]


def _is_bluesky(node: Any) -> bool:
    """A row of the user's own may have a `thread` or `posts` too."""
    if not isinstance(node, dict):
        return False
    inner = (node[key] for key in _NESTS if key in node)
    return (
        ("uri" in node and isinstance(node.get("record"), dict))
        or ([] in (node.get("feed"), node.get("posts")) and len(node.keys() - {"cursor", "hitsTotal"}) == 1)
        or any(_is_bluesky(each[0] if isinstance(each, list) and each else each) for each in inner)
    )


def _posts(node: Json, accounts: Accounts) -> Iterator[Post]:
    """A thread gives a post's parents and replies too. A feed's item gives its post alone."""

    def name(author: Json) -> str:
        handle = author.get("handle")
        return accounts.name(author.get("did"), None if handle == _NO_HANDLE else handle)

    if "record" in node:
        record = node["record"]
        yield post(node, node["uri"], name(node["author"]), record["createdAt"], record["text"])
    elif "by" in (reason := node.get("reason") or {}):
        ((original, _),) = _posts(node["post"], accounts)
        key = reason.get("uri") or f"{original['id']} {reason['by']['did']}"
        text = repost(original["user"], original["text"])
        yield post(node, key, name(reason["by"]), reason["indexedAt"], text)
    else:
        for key in _NESTS:
            inner = node.get(key) or []
            for each in inner if isinstance(inner, list) else [inner]:
                yield from _posts(each, accounts)
