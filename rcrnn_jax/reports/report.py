"""Writing a sweep's report."""

import os
import re
import shutil
from pathlib import Path

import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError, import_extra
from rcrnn_jax.files import local_path, write_text
from rcrnn_jax.reports import page, tables
from rcrnn_jax.reports.summary import Summary
from rcrnn_jax.sweeps.store import Results, SweepFolder
from rcrnn_jax.tables.writing import write_table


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
    shown, note = tables.result_tables(summary) + tables.further_tables(summary), tables.legend(summary)
    origin = tables.provenance(summary)
    write_text(folder / "tables.md", tables.markdown([*shown, origin], note))
    write_text(folder / "tables.tex", tables.latex(shown, note, origin))
    rows = [row for table in summary.tables for row in summary.rows(table)]
    write_table(pd.DataFrame(rows, dtype=object), folder / "tables.csv")
    write_text(folder / "index.html", page.render(summary))
    log.info(f"Wrote index.html, tables.md, tables.tex and tables.csv in {folder}.")
    return folder / "index.html"


def _write_events(results: Results, folder: Path) -> None:
    writer = import_extra("tensorboardX", "tensorboard", "--tensorboard").SummaryWriter
    shutil.rmtree(folder, ignore_errors=True)
    for line in results.lines:
        if line.run in results.metrics and (history := results.folder.run(line.run).read_history()):
            name = re.sub(r"[^\w=+.,-]+", "_", line.name)[:150]
            with writer(str(folder / f"{name}-seed{line.seed}-{line.run[:6]}")) as events:
                for epoch in history:
                    for key in epoch.keys() & {"loss", "dev_macro_f1"}:
                        events.add_scalar(key, epoch[key], epoch["epoch"])
