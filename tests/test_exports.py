"""What the services' APIs and archives give. The posts are made up; the shapes are the services'."""

import contextlib
import json
import shutil

import pytest
from helpers import run_command
from hypothesis import given, settings
from hypothesis import strategies as st

from rcrnn_jax import UserError, get_config
from rcrnn_jax.data.cells import read_cells
from rcrnn_jax.tables import decoding
from rcrnn_jax.tables.reading import read_table

ID, SECONDS = "1169246717864136705", 1567605115
V1_TIME, ISO_TIME = "Wed Sep 04 13:51:55 +0000 2019", "2019-09-04T13:51:55.000Z"
V1 = {
    "id": int(ID) - 5,
    "id_str": ID,
    "created_at": V1_TIME,
    "text": "the wh…",
    "user": {"screen_name": "one"},
}
V1_LONG = V1 | {"extended_tweet": {"full_text": "the whole"}}
V2 = {"id": ID, "created_at": ISO_TIME, "author_id": "1", "text": "the wh…"}
V2_RETWEET = V2 | {"text": "RT @two: the wh…", "referenced_tweets": [{"type": "retweeted", "id": "9"}]}
V2_ORIGINAL = {"id": "9", "author_id": "2", "text": "the wh…", "note_tweet": {"text": "the whole"}}
USERS = [{"id": "2", "username": "two"}, {"id": "1", "username": "one"}]
SKEET = {
    "uri": ID,
    "author": {"did": "did:1", "handle": "one"},
    "record": {"createdAt": ISO_TIME, "text": "the whole"},
}
REPOST = {"by": SKEET["author"], "indexedAt": ISO_TIME, "uri": ID}
BY_TWO = SKEET | {"uri": "9", "author": {"did": "did:2", "handle": "two"}}

POSTS = {
    "v1, streamed": [V1_LONG, {"delete": {"status": {}}}],
    "v1, searched": [{"statuses": [V1 | {"full_text": "the whole"}], "search_metadata": {}}],
    "v2, a page": [
        {"data": [V2 | {"note_tweet": {"text": "the whole"}}], "includes": {"users": USERS}},
        {"meta": {"result_count": 0}},
    ],
    "v2, streamed": [
        {"data": V2 | {"text": "the whole"}, "includes": {"users": USERS, "tweets": [V2_ORIGINAL]}}
    ],
    "v2, flattened": [V2 | {"text": "the whole", "author": USERS[1]}],
    "Bluesky, a thread": [{"thread": {"post": SKEET, "replies": [{"notFound": True, "uri": "x"}]}}],
    "Bluesky, a feed": [{"feed": [{"post": SKEET, "reply": {"parent": BY_TWO}}], "cursor": "c"}],
    "Bluesky, a search": [{"posts": [SKEET]}],
}
RETWEETS = {
    "v1": [V1 | {"retweeted_status": V1_LONG | {"user": {"screen_name": "two"}}}],
    "v2, a page": [{"data": [V2_RETWEET], "includes": {"users": USERS, "tweets": [V2_ORIGINAL]}}],
    "v2, flattened": [
        V2_RETWEET | {"author": USERS[1], "referenced_tweets": [V2_ORIGINAL | {"type": "retweeted"}]}
    ],
    "Bluesky": [{"feed": [{"post": BY_TWO, "reason": REPOST}]}],
}


def posts_in(path):
    cells = read_cells(read_table(path), get_config().data, ["text"])
    return list(zip(cells.id, cells.user, cells.time, cells.text, strict=True))


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize(
    ("records", "text"),
    [
        pytest.param(records, text, id=f"{name}, {text}")
        for kind, text in ((POSTS, "the whole"), (RETWEETS, "RT @two: the whole"))
        for name, records in kind.items()
    ],
)
def test_each_export_gives_the_whole_post_with_its_author_and_time(
    records, text, as_list, tmp_path, monkeypatch
):
    monkeypatch.setattr(decoding, "BLOCK", 25)
    (tmp_path / "a.json").write_text(
        json.dumps(records, indent=1) if as_list else "\n".join(map(json.dumps, records))
    )
    assert posts_in(tmp_path / "a.json") == [(ID, "one", SECONDS, text)]


def test_a_thread_gives_parents_and_replies(tmp_path):
    thread = {
        "parent": {"post": BY_TWO},
        "post": SKEET,
        "replies": [{"post": BY_TWO, "replies": [{"post": SKEET}]}],
    }
    (tmp_path / "a.json").write_text(json.dumps({"thread": thread}, indent=2))
    assert [user for _, user, _, _ in posts_in(tmp_path / "a.json")] == ["two", "one", "two", "one"]


def test_an_archive_is_one_user_and_only_its_tweets_are_read(tmp_path):
    (data := tmp_path / "archive/data").mkdir(parents=True)
    tweet = {"tweet": {"id_str": ID, "created_at": V1_TIME, "full_text": "a = [1];"}}
    for part, name in enumerate(("tweets.js", "tweets-part1.js", "direct-messages.js")):
        (data / name).write_text(f"window.YTD.tweets.part{part} = {json.dumps([tweet], indent=2)}")
    assert posts_in(tmp_path / "archive") == [(ID, "data/tweets", SECONDS, "a = [1];")] * 2
    (data / "account.js").write_text('window.YTD.account.part0 = [{"account": {"username" : "me"}}]')
    packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "archive")
    assert posts_in(packed) == posts_in(data / "tweets.js") * 2 == [(ID, "me", SECONDS, "a = [1];")] * 2
    (data / "tweets.js").write_text("window.YTD.tweets.part0 = [run()]")
    with pytest.raises(UserError, match="line 1: the JSON is broken"):
        posts_in(data / "tweets.js")


def test_an_archives_long_posts_are_whole(tmp_path):
    tweet = {"tweet": {"id_str": ID, "created_at": V1_TIME, "full_text": "the wh… https://t.co/a"}}
    note = {"noteTweet": {"createdAt": ISO_TIME, "core": {"text": "the whole"}}}
    (tmp_path / "tweets.js").write_text(f"window.YTD.tweets.part0 = {json.dumps([tweet])}")
    (tmp_path / "note-tweet.js").write_text(f"window.YTD.note_tweet.part0 = {json.dumps([note])}")
    assert [text for *_, text in posts_in(tmp_path)] == ["the whole"]


def test_a_row_of_ones_own_is_not_taken_for_a_services(tmp_path):
    row = {"body": "mine", "thread": [{"post": {}}], "posts": [], "author": {"username": "u"}}
    (tmp_path / "a.json").write_text(json.dumps(row).replace(", ", ",\n"))
    assert read_table(tmp_path / "a.json").frame.to_dict("records") == [row]


def test_counts_are_no_posts(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        json.dumps({"data": [{"start": ISO_TIME, "tweet_count": 3}], "meta": {}})
    )
    with pytest.raises(UserError, match="No posts in this file"):
        posts_in(tmp_path / "a.jsonl")


def test_a_cut_off_stream_names_its_line_and_the_flag_that_skips_it(tmp_path, workdir, capsys):
    (tmp_path / "a.jsonl").write_text((json.dumps({"data": V2}) + "\n") * 7 + '{"data": {"author_id": "1"')
    command = "predict", "--model", workdir, "--data", tmp_path / "a.jsonl"
    status, _, err = run_command(capsys, *command)
    assert (status, "line 8" in err, "--skip_bad_rows" in err) == (2, True, True)
    status, out, err = run_command(capsys, *command, "--skip_bad_rows")
    assert (status, len(out.splitlines()), "1 bad rows were skipped" in err) == (0, 8, True)


JUNK = st.sampled_from([None, 0, "", "x", [], [1], [[]], {}, {"id": []}, [{}], True])


@settings(max_examples=400)
@given(st.sampled_from([each[0] for each in (*POSTS.values(), *RETWEETS.values())]), st.data())
def test_a_record_with_any_part_replaced_is_read_or_refused(tmp_path_factory, record, data):
    def spoiled(value):
        if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 5)) == 0:
            return data.draw(JUNK)
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        (copy := value.copy())[key] = spoiled(value[key])
        return copy

    (path := tmp_path_factory.getbasetemp() / "spoiled.jsonl").write_text(json.dumps(spoiled(record)))
    with contextlib.suppress(UserError):
        assert all(isinstance(text, str) for *_, text in posts_in(path))
