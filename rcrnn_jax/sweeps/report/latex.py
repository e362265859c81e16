"""Tables as LaTeX that pdflatex compiles with booktabs alone, whatever their text."""

import unicodedata
from collections.abc import Iterator

from rcrnn_jax.console import printable
from rcrnn_jax.pages.templating import Shown

_FIGURE_COLUMNS = 7  # that fit the width of a page
_ROWS = 50
_SHRUNK_TO_FIT = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0"
)

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_SYMBOLS = (
    dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", _GREEK.split(), strict=True))
    | dict(zip("ΓΔΘΛΞΠΣΦΨΩ", "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split(), strict=True))  # noqa: SIM905
    | {"±": "pm", "×": "times", "≤": "leq", "≥": "geq", "≈": "approx", "≠": "neq", "→": "rightarrow"}
    | {"←": "leftarrow", "∞": "infty", "·": "cdot", "µ": "mu", "ℓ": "ell"}
)
_SIGNS = (
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"$\\{name}$" for sign, name in _SYMBOLS.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " ", "\t": " ", '"': "''"}
    | {
        "−": "$-$",
        "–": "--",
        "—": "---",
        "‘": "`",
        "’": "'",
        "“": "``",
        "”": "''",
        "…": r"\ldots{}",
        "ο": "o",
    }
    | {"²": "$^2$", "⁺": "$^+$", "⁻": "$^-$", "ß": r"\ss{}", "ø": r"\o{}", "æ": r"\ae{}", "ł": r"\l{}"}
)
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def latex(tables: list[Shown], note: str, origin: Shown) -> str:
    """The `origin` of the figures is a comment, since no paper prints it."""
    lines = [
        "% Needs \\usepackage{booktabs}. With graphicx, a wide table shrinks to fit.",
        f"% {escaped(note)}",
    ]
    lines += [
        "% " + printable(" ".join(f"{name}: {' | '.join(cells)}".split())) for name, *cells in origin.rows
    ]
    for number, table in enumerate(tables, 1):
        caption = escaped(f"{table.title}. {table.caption}".strip())
        for part, tabular in enumerate(_tabulars(table)):
            lines += ["", r"\begin{table*}", r"\centering\scriptsize\tabcolsep=4pt"]
            if part:
                lines.append(rf"\caption{{{escaped(table.title)}, continued.}}")
            else:
                lines.append(rf"\caption{{{caption}}}\label{{tab:sweep-{number}}}")
            lines += [r"\sbox0{%", *tabular, _SHRUNK_TO_FIT, r"\end{table*}"]
        if number % 10 == 0:
            lines.append(r"\clearpage")  # LaTeX holds only so many tables in waiting
    return "\n".join(lines) + "\n"


def _tabulars(table: Shown) -> Iterator[list[str]]:
    """The table in parts that fit a page."""
    names = table.text_columns
    for first in range(names, max(len(table.header), names + 1), _FIGURE_COLUMNS):
        parts = [[*row[:names], *row[first : first + _FIGURE_COLUMNS]] for row in [table.header, *table.rows]]
        header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in parts)
        opening = rf"\begin{{tabular}}{{{('l' * names).ljust(len(parts[0]), 'r')}}}"
        for top in range(0, len(rows), _ROWS):
            body = rows[top : top + _ROWS]
            yield [opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}}"]


def escaped(text: str) -> str:
    """A character that LaTeX has no glyph for is shown by its code, as in U+4E2D."""
    return "".join(map(_escaped, unicodedata.normalize("NFC", printable(text))))


def _escaped(character: str) -> str:
    if character in _SIGNS or character.isascii():
        return _SIGNS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{U+{ord(character):04X}}}"
