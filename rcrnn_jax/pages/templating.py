"""HTML pages: each one file that needs no network and runs no script."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from rcrnn_jax.console import printable


@dataclass(frozen=True)
class Shown:
    """A table as it is displayed."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int  # the first ones; the rest hold figures
    caption: str = ""  # what its figures are, for where it stands alone


def fill(template: str, **values: Any) -> str:
    """Every value is escaped."""
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    page = jinja2.Environment(loader=loader, autoescape=True).get_template(template).render(**values)
    return printable(page.replace("\r\n", "\n"))
