"""Print what pyproject.toml requires for one extra, or for "build", a line each."""

import sys
import tomllib
from pathlib import Path


def requirements(extra: str) -> list[str]:
    """Return the run-time requirements and those of `extra`."""
    with Path(__file__).parents[1].joinpath("pyproject.toml").open("rb") as file:
        config = tomllib.load(file)
    groups = {
        "build": config["build-system"]["requires"],
        **config["project"]["optional-dependencies"],
    }
    return config["project"]["dependencies"] + groups[extra]


if __name__ == "__main__":
    print(*requirements(sys.argv[1]), sep="\n")
