"""Twitter's API v1.1 and v2, under both its old and X's new field names, and X's archives."""

from collections.abc import Mapping
from typing import Any

from rcrnn_jax.tables.services.posts import Accounts, Json, NoPosts, Post, post, repost

_V1_NOTICES = {"delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect", "warning"}
_V2_PAGE = {"data", "includes", "errors", "meta", "matching_rules", "__twarc"}
_NO_V2_FIELDS = {"user", "user_id", "time", "timestamp", "date"}
_V2_FIELDS = ("referenced_{}s", "edit_history_{}_ids", "note_{}")
_V2_TWEET = {"__twarc", *(field.format(word) for field in _V2_FIELDS for word in ("tweet", "post"))}


def posts_in(record: Json, accounts: Accounts) -> list[Post] | None:
    user, author = (record[key] if isinstance(record.get(key), dict) else () for key in ("user", "author"))
    if isinstance(tweet := record.get("tweet"), dict) and not {"id", "id_str"}.isdisjoint(tweet):
        row, source = _v1({"user": {"screen_name": accounts.archive.owner}} | tweet, accounts)
        return [(row | {"text": accounts.archive.whole_text(row["text"], row["time"])}, source)]
    if "screen_name" in user or "id_str" in user:
        return [_v1(record, accounts)]
    if isinstance(statuses := record.get("statuses"), list) and not any("account" in s for s in statuses):
        return [_v1(status, accounts) for status in statuses]
    if record.keys() <= _V2_PAGE and not isinstance(record.get("data"), str):
        return _v2_page(record, accounts)
    if "text" in record and (("username" in author and "id" in record) or not _V2_TWEET.isdisjoint(record)):
        return [_v2(record, {}, {}, accounts)]
    return [] if record.keys() <= _V1_NOTICES else None


def _v1(tweet: Json, accounts: Accounts) -> Post:
    def text(of: Json) -> str:
        whole = of.get("extended_tweet") or of
        return whole["full_text" if "full_text" in whole else "text"]

    user, whole = tweet["user"], text(tweet)
    if original := tweet.get("retweeted_status"):
        whole = _retweet(original["user"].get("screen_name"), text(original), whole)
    key = tweet.get("id_str") or tweet["id"]  # JavaScript rounds the number
    name = accounts.name(user.get("id_str"), user.get("screen_name"))
    return post(tweet, key, name, tweet.get("created_at"), whole)


def _retweet(name: str | None, text: str, short: str) -> str:
    return repost(name, text) if name else f"{short.partition(': ')[0]}: {text}"


def _field(source: Json, name: str) -> Any:
    return source.get(name.format("tweet")) or source.get(name.format("post"))


def _v2_page(page: Json, accounts: Accounts) -> list[Post] | None:
    data, included = page.get("data", []), page.get("includes", {})
    data = [data] if isinstance(data, dict) else data
    if data and not any("text" in tweet for tweet in data):
        if "meta" in page:
            raise NoPosts("an API's counts or users")
        return None
    if any("text" in tweet and ("id" not in tweet or tweet.keys() & _NO_V2_FIELDS) for tweet in data):
        return None
    users = {user["id"]: user for user in included.get("users", [])}
    tweets = {tweet["id"]: tweet for tweet in _field(included, "{}s") or []}
    return [_v2(tweet, users, tweets, accounts) for tweet in data if "text" in tweet]


def _v2(tweet: Json, users: Mapping[str, Json], tweets: Mapping[str, Json], accounts: Accounts) -> Post:
    def text(of: Json) -> str:
        return (_field(of, "note_{}") or of)["text"]

    def handle(of: Json) -> str | None:
        return (of.get("author") or users.get(of.get("author_id", ""), of)).get("username")

    whole = text(tweet)
    for reference in _field(tweet, "referenced_{}s") or ():
        original = tweets.get(reference["id"], reference)
        if reference["type"] in ("retweeted", "reposted") and "text" in original:
            whole = _retweet(handle(original), text(original), whole)
    name = accounts.name(tweet.get("author_id"), handle(tweet))
    return post(tweet, tweet["id"], name, tweet.get("created_at"), whole)
