"""Any file either loads as a model that can be used, or raises a ValueError.

Few random changes get past a ZIP's checksums. So an input is either a whole file, or
changes to the JSON and the arrays of a saved model, which is then packed again. The
models are in today's format and in format 1, so migration meets bad values too.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np
from harness import SCRATCH, check_refusal, instrumented, main

sys.path.append(str(Path(__file__).resolve().parents[2]))

with instrumented("sknce._persistence", "sknce._utils"):
    import sknce
    from sknce.noise import UnigramNoise
    from tests.persistence.archives import pack, unpack
    from tests.persistence.models import MODELS, fitted, outputs
    from tests.persistence.release import FOLDER, read_json, training_set

VALUES = [None, True, 0, 1, -1, 2, 7, 2**31, 2**63, 0.5, 1e300, "", "a", [], [1], {}]
VALUES += [{"float": "nan"}, {"tuple": []}, {"dict": [[], []]}, {"int": "f" * 300}]
ARRAY_CHANGES = [
    lambda x: x[:-1],
    lambda x: x[:0],
    lambda x: x[..., 1:],
    lambda x: x[None],
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: np.concatenate([x, x]),
    np.asfortranarray,
    np.zeros_like,
    *(lambda x, v=v: np.full(x.shape, v).astype(x.dtype) for v in (-1, 2**30, np.nan)),
    *(lambda x, t=t: np.ones(x.shape, t) for t in ("f2", "f4", "f8", "i4", "i8", "U1")),
]


def saved(model):
    sknce.save(model, SCRATCH)
    return SCRATCH.read_bytes(), *unpack(SCRATCH)


SAVED = [(*saved(model)[1:], data) for model, data in map(fitted, MODELS)]
SAVED += [
    (*unpack(FOLDER / name), training_set(record["data"]))
    for name, record in read_json("records.json").items()
    if name.endswith(".sknce") and record["data"]
]


def places(node):
    """Yield each container in a JSON document with each of its keys."""
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places(node[key])


def change(document, arrays, choices):
    everywhere = list(places(document))
    node, key = choices.PickValueInList(everywhere)
    name = choices.PickValueInList(list(arrays))
    match choices.ConsumeIntInRange(0, 5):
        case 0:
            node[key] = json.loads(json.dumps(choices.PickValueInList(VALUES)))
        case 1:
            other, other_key = choices.PickValueInList(everywhere)
            node[key] = json.loads(json.dumps(other[other_key]))
        case 2:
            del node[key]
        case 3 if isinstance(node, dict) and "state" in node:
            # Extra attributes are not checked, so they must not stand in for fields.
            node["extras"] = node.pop("state")
        case _:
            arrays[name] = choices.PickValueInList(ARRAY_CHANGES)(arrays[name])


def load():
    try:
        return sknce.load(SCRATCH, max_archive_size=10**7)
    except ValueError as error:
        return check_refusal(error)


def check(data):
    if data.startswith(b"PK"):
        SCRATCH.write_bytes(data)
        load()
        return
    choices = atheris.FuzzedDataProvider(data)
    document, arrays, inputs = choices.PickValueInList(SAVED)
    document, arrays = json.loads(json.dumps(document)), dict(arrays)
    for _ in range(choices.ConsumeIntInRange(1, 3)):
        change(document, arrays, choices)
    pack(SCRATCH, document, arrays)
    if (model := load()) is None:
        return
    # Nonsense in the values may well raise an exception now. It must not crash.
    with suppress(Exception):
        outputs(model, inputs)
    with suppress(Exception):
        if hasattr(model, "partial_fit") and model.k < 100:
            model.partial_fit(*inputs)


def seeds():
    rng = np.random.default_rng(0)
    return [saved(UnigramNoise().fit([1, 2]))[0], *(rng.bytes(24) for _ in range(200))]


main(check, seeds())
