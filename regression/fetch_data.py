"""Download the reference data sets from their public sources.

    python regression/fetch_data.py FOLDER [NAME ...]

Then set INFOPHASE_DATA to FOLDER. A NAME, such as poli67, fetches only that set. The files are
other people's, under the licences in data_registry.tsv, and are not part of infophase.
"""

import argparse
import csv
import gzip
import shutil
import sys
from pathlib import Path

import pooch

REGISTRY = Path(__file__).with_name("data_registry.tsv")


def read_registry(path=REGISTRY):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def fetch(entry, folder):
    """One file, checked against its source's SHA-256, and gzipped if its local name says so."""
    target = folder / entry["file"]
    needs_gzip = target.suffix == ".gz" and not entry["url"].endswith(".gz")
    if needs_gzip and target.exists():
        return  # it got its name only once it was checked and complete
    name = target.stem if needs_gzip else target.name
    source = Path(pooch.retrieve(entry["url"], f"sha256:{entry['sha256']}", name, target.parent))
    if needs_gzip:
        partial = target.with_suffix(".partial")
        with source.open("rb") as plain, gzip.open(partial, "wb") as packed:
            shutil.copyfileobj(plain, packed)
        partial.replace(target)
        source.unlink()


def fetch_all(entries, folder):
    """Fetch what can be fetched, and return a line for each failure."""
    failures = []
    for entry in entries:
        try:
            fetch(entry, folder)
        except (OSError, ValueError) as error:  # the network or the disk; a wrong checksum
            failures.append(f"{entry['file']}: {error}")
    return failures


def main():
    entries = read_registry()
    sets = sorted({Path(entry["file"]).parent.name for entry in entries})
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from: {', '.join(sets)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(sets):
        parser.error(f"no data set is called {', '.join(sorted(unknown))}")
    wanted = [e for e in entries if Path(e["file"]).parent.name in (arguments.names or sets)]
    sys.exit("\n".join(fetch_all(wanted, arguments.folder)) or None)


if __name__ == "__main__":
    main()
