"""Prodigy's JSON lines."""

from rcrnn_jax.tables.services.posts import Accounts, Json, Post


def posts_in(record: Json, accounts: Accounts) -> list[Post] | None:
    """`answer` says whether `label` holds. `accept` has the choices among several."""
    if "_input_hash" not in record or "answer" not in record:
        return None
    asked = record.get("label")
    labels = {"accept": record.get("accept") or asked, "reject": asked and f"not_{asked}"}
    return [(record | {"label": labels.get(record["answer"])}, record)]
