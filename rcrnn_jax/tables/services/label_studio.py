"""Label Studio's JSON export."""

from rcrnn_jax.tables.services.posts import Accounts, Json, Post


def posts_in(record: Json, accounts: Accounts) -> list[Post] | None:
    """A task's row is its `data`, with the choices made for it as the label.

    The task's own id and time are the tool's, and say nothing of the post.
    """
    if not (isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)):
        return None
    choices = [
        choice
        for annotation in record["annotations"]
        if not annotation.get("was_cancelled")
        for result in annotation["result"]
        for choice in result.get("value", {}).get("choices", [])
    ]
    labels = list(dict.fromkeys(choices))
    return [(record["data"] | {"label": labels if len(labels) > 1 else "".join(labels)}, record)]
