"""Print what pyproject.toml requires for one extra, or for "build", a line each."""

import sys
import tomllib
from pathlib import Path


def requirements(extra: str) -> list[str]:
    """Return the requirements of a build, or those of running with `extra`."""
    with Path(__file__).parents[1].joinpath("pyproject.toml").open("rb") as file:
        config = tomllib.load(file)
    if extra == "build":
        return config["build-system"]["requires"]
    project = config["project"]
    return project["dependencies"] + project["optional-dependencies"][extra]


if __name__ == "__main__":
    print(*requirements(sys.argv[1]), sep="\n")
