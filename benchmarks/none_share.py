"""Table 6 of the RCRNN paper as the none class grows, on the airline table.

python benchmarks/none_share.py airline.csv WORKDIR [SEEDS [SHARE ...]]

Four reasons are of interest, like the paper's four stages, and the others count as none. Posts are then
dropped from every split until none has its share.
"""

import sys

import pandas as pd

import rcrnn_jax
from rcrnn_jax.runtime import keep_compiled_programs, split_cpu_into_devices

OF_INTEREST = ("Bad Flight", "Flight Attendant Complaints", "Flight Booking Problems", "Lost Luggage")
SHARES = (0.5, 0.85, 0.966)


def with_none_share(posts: pd.DataFrame, share: float) -> pd.DataFrame:
    is_none = posts["label"] == "none"
    odds = share / (1 - share) * (~is_none).sum() / is_none.sum()
    thinned, kept = (is_none, odds) if odds < 1 else (~is_none, 1 / odds)
    dropped = posts[thinned].groupby(["split", "label"]).sample(frac=1 - kept, random_state=0)
    return posts.drop(dropped.index)


def main(table: str, workdir: str, seeds: str = "3", *shares: str) -> None:
    keep_compiled_programs()
    split_cpu_into_devices()
    posts = pd.read_csv(table, dtype=str, keep_default_na=False)
    posts["label"] = posts["label"].where(posts["label"].isin(OF_INTEREST), "none")
    for share in map(float, shares or SHARES):
        folder = f"{workdir}/none-{share}"
        unthinned = {"data.max_none_share": 1}  # or else training would never see more than 85%
        rcrnn_jax.sweep(with_none_share(posts, share), "table6", folder, int(seeds), unthinned)
        print(f"At {share:.1%} none: {rcrnn_jax.report(folder)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
