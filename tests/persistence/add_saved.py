"""Add saved models for the current format: python -m tests.persistence.add_saved

Run it when a format is first released. It never replaces a file, because the old
ones are what shows that users' files keep opening.
"""

import json
import re
from pathlib import Path

import numpy as np
from scipy import sparse

import sknce
from sknce._utils.stored import FORMAT_VERSION
from tests.persistence.models import MODELS, fitted, outputs

SAVED = Path(__file__).with_name("saved")
N_ROWS = 8


def plain(values):
    values = values.toarray() if sparse.issparse(values) else values
    return values.tolist() if isinstance(values, np.ndarray | np.generic) else values


def main():
    folder = SAVED / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        path = folder / f"{re.sub(r'[, ]+', '_', name).lower()}.sknce"
        if path.exists():
            continue
        model, data = fitted(name)
        data = [plain(each[-N_ROWS:]) for each in data]
        expected = {key: plain(value) for key, value in outputs(model, data).items()}
        text = json.dumps({"data": data, "expected": expected}, allow_nan=False)
        path.with_suffix(".json").write_text(text + "\n")
        sknce.save(model, path)
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
