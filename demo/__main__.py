"""Run the demo: ``python -m demo [--table FILE] [--text FILE]``."""

import argparse
import io
import sys
import time
from pathlib import Path

import demo
from demo import searches
from demo.inputs import load_table, load_text


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m demo", description=demo.__doc__)
    parser.add_argument("--table", type=_path, help="a CSV file, or one with tabs")
    parser.add_argument("--text", type=_path, help="a file with a document a line")
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace", line_buffering=True)

    start = time.perf_counter()
    try:
        table, documents = load_table(arguments.table), load_text(arguments.text)
        searches.density(table)
        searches.language_model(documents)
        searches.embedder(documents)
    except (OSError, ValueError) as error:
        sys.exit(f"The demo stopped. {error}")
    print(f"\nDone in {time.perf_counter() - start:.0f} s.")


def _path(name: str) -> Path:
    return Path(name).expanduser()


if __name__ == "__main__":
    main()
