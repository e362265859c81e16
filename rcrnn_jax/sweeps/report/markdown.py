"""Tables as Markdown."""

import re

from rcrnn_jax.console import printable
from rcrnn_jax.pages.templating import Shown


def markdown(tables: list[Shown], note: str) -> str:
    def escaped(text: str) -> str:  # an underscore within a word, and a bracket before a number, mean nothing
        return re.sub(r"[\\|`*<&$~]|\b_|_\b|\](?=[(\[:])", r"\\\g<0>", printable(" ".join(text.split())))

    parts = []
    for table in tables:
        rule = ["---" if i < table.text_columns else "---:" for i in range(len(table.header))]
        lines = [[*map(escaped, table.header)], rule, *([*map(escaped, row)] for row in table.rows)]
        parts += [f"### {escaped(table.title)}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join([*parts, escaped(note)]) + "\n"
