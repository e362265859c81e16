"""The posts in what Twitter's API v1.1 and v2, an X archive and Bluesky's API give."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

Json = dict[str, Any]
_ADDED_BY_HAND = ("label", "class", "split")
_V1_NOTICES = {"delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect", "warning"}
_BLUESKY_NESTS = ("thread", "feed", "posts", "parent", "post", "replies")
_V2_PAGE = {"data", "includes", "errors", "meta", "matching_rules", "__twarc"}
_V2_TWEET = {"__twarc", "referenced_tweets", "edit_history_tweet_ids", "note_tweet"}


def posts_in(record: Json, owner: Callable[[], str]) -> list[Json]:
    """A row for each post in a record; a record of no known service is a row itself.

    `owner` names the user of an archive. A retweet reads `RT @name: ` and then the whole text.
    """
    user, author = (
        set(record[key] if isinstance(record.get(key), dict) else ()) for key in ("user", "author")
    )
    if isinstance(record.get("tweet"), dict):
        return [_v1({"user": {"screen_name": owner()}} | record["tweet"])]
    if "screen_name" in user or "id_str" in user:
        return [_v1(record)]
    if isinstance(record.get("statuses"), list):
        return list(map(_v1, record["statuses"]))
    if record.keys() <= _V2_PAGE and not isinstance(record.get("data"), str):
        return _v2_page(record)
    if "text" in record and ("username" in author or not _V2_TWEET.isdisjoint(record)):
        return [_v2(record, {}, {})]
    if _is_bluesky(record):
        return list(_bluesky(record))
    return [] if record.keys() <= _V1_NOTICES else [record]


def _row(source: Json, key: Any, handle: Any, account: Any, time: Any, text: Any) -> Json:
    if not isinstance(text, str):
        raise TypeError("a post's text is a string")
    row = {"id": str(key), "user": handle or account or "", "time": time or "", "text": text}
    return row | {name: source[name] for name in _ADDED_BY_HAND if name in source}


def _v1(tweet: Json) -> Json:
    def text(of: Json) -> str:
        whole = of.get("extended_tweet") or of
        return whole["full_text" if "full_text" in whole else "text"]

    user, whole = tweet["user"], text(tweet)
    if original := tweet.get("retweeted_status"):
        whole = _retweet(original["user"].get("screen_name"), text(original), whole)
    key = tweet.get("id_str") or tweet["id"]  # JavaScript rounds the number
    return _row(tweet, key, user.get("screen_name"), user.get("id_str"), tweet.get("created_at"), whole)


def _retweet(name: str | None, text: str, short: str = "") -> str:
    return f"RT @{name}: {text}" if name else f"{short.partition(': ')[0]}: {text}"


def _v2_page(page: Json) -> list[Json]:
    data, included = page.get("data", []), page.get("includes", {})
    users, tweets = ({each["id"]: each for each in included.get(kind, [])} for kind in ("users", "tweets"))
    return [
        _v2(tweet, users, tweets) for tweet in ([data] if isinstance(data, dict) else data) if "text" in tweet
    ]


def _v2(tweet: Json, users: Mapping[str, Json], tweets: Mapping[str, Json]) -> Json:
    def text(of: Json) -> str:
        return (of.get("note_tweet") or of)["text"]

    def handle(of: Json) -> str | None:
        return (of.get("author") or users.get(of.get("author_id", ""), {})).get("username")

    whole = text(tweet)
    for reference in tweet.get("referenced_tweets") or ():
        if reference["type"] == "retweeted" and "text" in (
            original := tweets.get(reference["id"], reference)
        ):
            whole = _retweet(handle(original), text(original), whole)
    return _row(tweet, tweet["id"], handle(tweet), tweet.get("author_id"), tweet.get("created_at"), whole)


def _is_bluesky(node: Any) -> bool:
    """A row of the user's own may have a `thread` or `posts` too."""
    if not isinstance(node, dict):
        return False
    inner = (node.get(key) for key in _BLUESKY_NESTS)
    return (
        ("uri" in node and isinstance(node.get("record"), dict))
        or ([] in (node.get("feed"), node.get("posts")) and len(node.keys() - {"cursor", "hitsTotal"}) == 1)
        or any(_is_bluesky(each[0] if isinstance(each, list) and each else each) for each in inner)
    )


def _bluesky(node: Json) -> Iterator[Json]:
    """A thread gives a post's parents and replies too. A feed's item gives its post alone."""
    if "record" in node:
        author, record = node["author"], node["record"]
        yield _row(
            node, node["uri"], author.get("handle"), author.get("did"), record["createdAt"], record["text"]
        )
    elif "by" in (reason := node.get("reason") or {}):
        (post,), by = _bluesky(node["post"]), reason["by"]
        key, text = reason.get("uri") or f"{post['id']} {by['did']}", _retweet(post["user"], post["text"])
        yield _row(node, key, by.get("handle"), by["did"], reason["indexedAt"], text)
    else:
        for key in _BLUESKY_NESTS:
            inner = node.get(key) or []
            for each in inner if isinstance(inner, list) else [inner]:
                yield from _bluesky(each)
