"""Writing a sweep's report."""

import os
import shutil
from pathlib import Path

import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import local_path, write_text
from rcrnn_jax.sweeps.report import captions, page, tables
from rcrnn_jax.sweeps.report.latex import latex
from rcrnn_jax.sweeps.report.markdown import markdown
from rcrnn_jax.sweeps.report.summary import Summary
from rcrnn_jax.sweeps.results import Results
from rcrnn_jax.sweeps.store import SweepFolder
from rcrnn_jax.tables.writing import write_table
from rcrnn_jax.tracking import Tracking, curves_name, write_curves


def report(
    workdir: str | os.PathLike[str], reference: str | None = None, *, tensorboard: bool = False
) -> Path:
    """Writes the tables and the page into `workdir`/report, also while the sweep runs. Returns the page."""
    results, folder = Results(SweepFolder(local_path(workdir))), local_path(workdir) / "report"
    if set(results.status.values()) == {"waiting"}:
        raise UserError(f"No run in {workdir} has ended yet. Wait, or run its sweep command again.")
    summary = Summary(results, reference)
    if tensorboard:
        _write_events(results, folder / "tensorboard")
    classes = [row for cell in results.cells.values() if cell.finished for row in summary.class_rows(cell)]
    sections = [(table, corpus) for table in summary.tables for corpus in results.corpora]
    main = [tables.result_table(summary, *section) for section in sections]
    overview, further = tables.across_corpora(summary), tables.further_tables(summary, classes)
    shown, note, origin = overview + main + further, captions.legend(summary), tables.provenance(summary)
    write_text(folder / "tables.md", markdown([*shown, origin], note))
    write_text(folder / "tables.tex", latex(shown, note, origin))
    rows = [row for section in sections for row in summary.rows(*section)]
    for name, content in (("tables.csv", rows), ("classes.csv", classes)):
        write_table(pd.DataFrame(content, dtype=object), folder / name)
    with_curves = zip(main, (page.curves(summary, *section) for section in sections), strict=True)
    write_text(folder / "index.html", page.render(summary, note, overview, with_curves, [*further, origin]))
    log.info(f"Wrote index.html, tables.md, tables.tex, tables.csv and classes.csv in {folder}.")
    return folder / "index.html"


def _write_events(results: Results, folder: Path) -> None:
    Tracking.of(tensorboard=True, callback=None)  # refuses a missing library before the old curves go
    shutil.rmtree(folder, ignore_errors=True)
    for line in results.lines:
        if line.run in results.metrics and (history := results.folder.run(line.run).read_history()):
            write_curves(folder / curves_name(f"{line.name}-seed{line.seed}", line.run), history)
