"""The posts in what social networks and labelling tools export."""

from rcrnn_jax.tables.services import bluesky, label_studio, mastodon, prodigy, twitter
from rcrnn_jax.tables.services.posts import Accounts, Json, NoPosts, Post

__all__ = ["Accounts", "Json", "NoPosts", "posts_in"]


def posts_in(record: Json, accounts: Accounts) -> list[Post]:
    """A record of no known service is a row itself. A repost reads `RT @name: ` and then the whole text."""
    for service in (twitter, bluesky, mastodon, label_studio, prodigy):
        if (posts := service.posts_in(record, accounts)) is not None:
            return posts
    return [(record, record)]
