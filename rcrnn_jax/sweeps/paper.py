"""The cells and tables of the RCRNN paper's study, which the grids in configs/ draw on."""

from typing import Any

from ml_collections import ConfigDict

from rcrnn_jax.sweeps.grids import Table, grid, tuned, values, variants, zipped

_SVM = {"method": "linear", "linear.classifier": "svm"}
_LOGISTIC = {"method": "linear", "linear.classifier": "logistic"}
_WEIGHTS = {"loss.class_weights": 1.0}
ENCODERS = {"Average": {"encoder.name": "average"}, "GRU+att": {"encoder.name": "gru_attention"}}
LOSSES: dict[str, dict[str, Any]] = {
    "CE": {"loss.name": "cross_entropy"},
    "CE+weights": {"loss.name": "cross_entropy"} | _WEIGHTS,
}
_OTHERS: dict[str, dict[str, Any]] = {
    "RCRNN": {},
    "Random guessing": {"method": "guess"},
    "BOW SVM": _SVM,
    "BOW LR": _LOGISTIC,
    "BOW SVM+weights": _SVM | _WEIGHTS,
    "BOW LR+weights": _LOGISTIC | _WEIGHTS,
    **ENCODERS,
    "FF, no hidden layer": {"sequence.name": "linear"},
    "FF + hidden layer": {"sequence.name": "feed_forward"},
    "Bidirectional GRU": {"sequence.name": "bigru"},
}
_CROSS_ENTROPY = LOSSES | {
    f"{encoder}, {loss}": ENCODERS[encoder] | LOSSES[loss] for encoder in ENCODERS for loss in LOSSES
}
# Every cell that learns gets three tries on dev. Cross-entropy has neither key, so it tries three rates.
TUNING = zipped(values("loss.gamma", [1, 2, 4]), values("linear.c", [0.01, 0.1, 1]))
CELLS = variants(_OTHERS) + tuned(variants(_CROSS_ENTROPY), values("train.learning_rate", [0.5, 1, 2]))


def _against_rcrnn(title: str, *cells: str) -> Table:
    return Table(title, [*cells, "RCRNN"], reference="RCRNN")


TABLE_3 = _against_rcrnn(
    "Table 3: baselines", "Random guessing", "BOW SVM", "BOW LR", "BOW SVM+weights", "BOW LR+weights"
)
TABLE_4 = _against_rcrnn("Table 4: tweet encoders", *ENCODERS)
TABLE_5 = _against_rcrnn("Table 5: sequence models", "FF, no hidden layer", "FF + hidden layer")
TABLE_6 = _against_rcrnn("Table 6: losses", *LOSSES)
FOOTNOTE_2 = _against_rcrnn("Footnote 2: reading both ways", "Bidirectional GRU")
FOOTNOTE_5 = [
    Table(
        f"Footnote 5: losses under {encoder}", [*(f"{encoder}, {loss}" for loss in LOSSES), encoder], encoder
    )
    for encoder in ENCODERS
]


def study(*tables: Table) -> ConfigDict:
    """The grid that fills these tables."""
    names = {name for table in tables for name in table.cells}
    return grid("paper", tuple(cell for cell in CELLS if cell.name in names), TUNING, tables)
