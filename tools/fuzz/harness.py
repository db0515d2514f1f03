"""What the harnesses share."""

import sys
import tempfile
import warnings
from pathlib import Path

import atheris

SCRATCH = Path(tempfile.gettempdir(), "input.bin")


def instrumented(*packages):
    """Give coverage feedback from the modules of these packages, or of all sknce."""
    include = list(packages or ["sknce"])
    return atheris.instrument_imports(include=include, enable_loader_override=False)


def check_refusal(error):
    """Raise again unless the error names the file, as sknce's own refusals do."""
    if SCRATCH.name not in str(error):
        raise error


def main(check, seeds):
    """Add the seeds to the folder of inputs, and fuzz `check`."""
    warnings.simplefilter("ignore")
    if Path(sys.argv[1]).is_dir():
        for number, seed in enumerate(seeds):
            Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
