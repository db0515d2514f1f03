"""Taking a saved file apart and putting it together again, without sknce."""

import io
import json
import zipfile

import numpy as np


def unpack(path):
    """Return the document, and the arrays by name."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name != "model.json"]
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in names}
        return json.loads(archive.read("model.json")), arrays


def pack(path, document, arrays, compression=zipfile.ZIP_STORED):
    """Write an archive. An array may be given as the bytes of its member."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("model.json", json.dumps(document))
        for name, array in arrays.items():
            with archive.open(name, "w") as member:
                member.write(array) if isinstance(array, bytes) else np.save(
                    member, array
                )
    return path
