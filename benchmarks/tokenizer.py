"""Token F1 and speed of the tokeniser: python benchmarks/tokenizer.py GOLD.jsonl

Each line of the file is {"text": ..., "tokens": [...]}. A token counts when its span is a gold span.
"""

import html
import itertools
import json
import sys
import timeit
from pathlib import Path

from rcrnn_jax.text.tokens import tokenize


def spans(tokens: list[str]) -> set[tuple[int, int]]:
    return set(itertools.pairwise(itertools.accumulate(map(len, tokens), initial=0)))


def main(path: str) -> None:
    tweets = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
    right = total = 0
    for tweet in tweets:
        gold, found = spans([html.unescape(t) for t in tweet["tokens"]]), spans(tokenize(tweet["text"]))
        right += len(gold & found)
        total += len(gold) + len(found)
    texts = [tweet["text"] for tweet in tweets]
    seconds = min(timeit.repeat(lambda: [tokenize(text) for text in texts], number=1, repeat=20))
    print(f"token F1 {2 * right / total:.4f} on {len(texts):,} tweets, {len(texts) / seconds:,.0f} tweets/s")


if __name__ == "__main__":
    main(sys.argv[1])
