"""Rebuilds the docs' tables and plot in place: python benchmarks/run.py CASES [PART ...]

Each part runs in a process of its own, and its tables are written as soon as it ends, between the lines
<!-- table: NAME --> and <!-- end --> of whichever page has them. README.md lists the parts.
"""

import argparse
import logging
import multiprocessing
import pkgutil
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from harness import Bench

DOCS = Path(__file__).parent.parent / "docs"
PARTS = {
    "plot": "plot.draw",
    "operations": "operations.tables",
    "startup": "startup.table",
    "lists": "lists.speed",
    "fit": "commands.fits",
    "threads": "commands.serial_shares",
    "questions": "questions.table",
    "sasrec": "records.against_sasrec",
    "libmf": "ratings.against_libmf",
    "myfm": "ratings.against_myfm",
    "sweep": "ratings.sweep",
    "cornac": "gradient.against_cornac",
    "surprise": "neighbours.against_surprise",
    "ridge": "content.against_ridge",
    "reading": "reading.table",
    "serving": "serving.table",
    "resident": "serving.resident",
    "spark": "cluster.table",
    "scale": "scale.table",
    "ablation": "lists.ablation",
    "signals": "signals.table",
    "records": "records.table",
    "audiences": "people.audiences",
    "follows": "people.follows",
    "bayes": "ratings.accuracy",
    "fold-in": "ratings.fold_in",
    "gradient": "gradient.accuracy",
    "inputs": "gradient.inputs",
    "paper": "rste_paper.tables",
    "neighbours": "neighbours.accuracy",
    "agreement": "neighbours.agreement",
}


def line(cells: Sequence[object]) -> str:
    return "|" + "".join(f" {cell} |" if cell != "" else " |" for cell in cells)


def publish(bench: Bench, name: str, lines: list[str]) -> None:
    """A run of some cases replaces their rows, and keeps those of the other cases."""
    block = re.compile(rf"(<!-- table: {name} -->\n)(.*?)(<!-- end -->)", re.DOTALL)
    pages = [page for page in bench.docs.glob("*.md") if block.search(page.read_text("utf-8"))]
    if len(pages) != 1:
        sys.exit(f"The table {name} must have its markers on one page, and has them on {len(pages)}.")
    text = pages[0].read_text("utf-8")
    heading, *rows = lines
    old = block.search(text)[2].splitlines()
    if bench.only and old[:1] == [heading]:
        rows = merged(old[2:], rows)
    table = "\n".join([heading, "|" + "---|" * (heading.count("|") - 1), *rows, ""])
    pages[0].write_text(block.sub(lambda found: found[1] + table + found[3], text), "utf-8")


def merged(old: list[str], new: list[str]) -> list[str]:
    """Rows go by their first cell. The old order stays."""
    by_case = {}
    for rows in (old, new):
        by_case |= {case: list(group) for case, group in groupby(rows, lambda row: row.split("|")[1])}
    return [row for rows in by_case.values() for row in rows]


def run(part: str, bench: Bench) -> None:
    logging.disable(logging.WARNING)  # About the ids that only a test has.
    tables, name = {}, part
    for row in pkgutil.resolve_name(PARTS[part])(bench) or ():
        if isinstance(row, str):
            name = row
        else:
            tables.setdefault(name, []).append(line(row))
            print(line(row), flush=True)
    for name, lines in tables.items():
        if len(lines) == 1:
            sys.exit(f"{bench.folder} has none of the cases of {name}.")
        publish(bench, name, lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, help="the folder that cases.py wrote")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="try the parts on little data, and write to a copy")
    parser.add_argument("--case", action="append", default=[], help="only this case, in parts that have several")
    parser.add_argument(
        "--repeats", type=int, default=1, help="of each fit in the parts fit and threads; the best counts"
    )
    parser.add_argument("--against", metavar="KITHREC", help="another installed kithrec command, for the part fit")
    parser.add_argument("--peer-python", metavar="PYTHON", help="one that has RecTools, for the part sasrec")
    options = parser.parse_intermixed_args()
    for part in set(options.parts) - set(PARTS):
        parser.error(f"there is no part {part}")
    docs = shutil.copytree(DOCS, Path(tempfile.mkdtemp()) / "docs") if options.quick else DOCS
    bench = Bench(
        options.cases.resolve(),
        docs,
        options.quick,
        options.case,
        options.repeats,
        options.against,
        options.peer_python,
    )
    failed = []
    for part in options.parts or PARTS:
        start = time.monotonic()
        process = multiprocessing.get_context("spawn").Process(target=run, args=(part, bench))
        process.start()
        process.join()
        failed += [part] if process.exitcode else []
        outcome = "failed" if process.exitcode else f"written to {docs}"
        print(f"{part}: {outcome} after {time.monotonic() - start:.0f} s\n", flush=True)
    sys.exit(f"These parts failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
