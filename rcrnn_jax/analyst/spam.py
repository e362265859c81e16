"""Spam posts and spam users, by the link features of Benevenuto et al. 2010 and by spam words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rcrnn_jax.analyst.phrases import LINK, Phrases

SPAM_WORDS = Phrases(
    [phrase]
    for phrase in [
        "giveaway",
        "sweepstakes",
        "chance to win",
        "enter to win",
        "rt to win",
        "retweet to win",
        "win a free",
        "get a free",
        "get your free",
        "claim your",
        "click here",
        "click the link",
        "link in bio",
        "buy now",
        "shop now",
        "order now",
        "free shipping",
        "coupon",
        "promo code",
        "discount code",
        "limited time offer",
        "best price",
        "lowest price",
        "follow back",
        "followback",
        "free followers",
        "make money",
        "earn money",
        "casino",
        "viagra",
    ]
)
_ENOUGH_POSTS = 5  # to judge a user by
# A user is a spammer from any of these values on.
_USER_LIMITS = {
    "share with a link": 0.9,
    "links a post": 1.5,
    "links a word": 0.25,
    "share with spam words": 0.5,
}


def find_spam(
    texts: Sequence[str], users: Sequence[str], spam_words: Phrases
) -> tuple[np.ndarray, np.ndarray]:
    """Which posts are spam themselves, and which are by a spammer. A link or a spam word alone is neither."""
    links, words, hits = (
        np.array([len(find(text)) for text in texts], int) for find in (LINK.findall, str.split, spam_words)
    )
    posts = pd.DataFrame({"linked": links > 0, "links": links, "words": words, "hit": hits > 0, "posts": 1})
    total = posts.groupby(np.array(users, object)).transform("sum")
    features = {
        "share with a link": total["linked"] / total["posts"],
        "links a post": total["links"] / total["posts"],
        "links a word": total["links"] / total["words"].clip(lower=1),
        "share with spam words": total["hit"] / total["posts"],
    }
    suspect = np.any([features[name] >= limit for name, limit in _USER_LIMITS.items()], 0)
    spammer = suspect & (total["posts"] >= _ENOUGH_POSTS).to_numpy() & (np.array(users, object) != "")
    return (links >= 3) | (hits + (links > 0) >= 2), spammer
