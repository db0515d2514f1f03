"""Any frame can be fitted, and gets its own kind of frame back."""

import narwhals as nw
import numpy as np
from hypothesis import HealthCheck, Phase, assume, given, settings

import sknce
from sknce._tables.frames import write_table
from sknce._tables.reading import RawTable
from tests.tables.common import quick
from tests.tables.frames import assert_same, frames


def dtypes(frame):
    return frame.dtypes.tolist() if hasattr(frame, "iloc") else frame.schema


@settings(phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(frames(min_rows=6, max_rows=10, max_columns=4))
def test_a_model_gives_a_frame_of_the_same_dtypes(tmp_path, frame):
    table = RawTable.of(frame)
    cells = np.column_stack([raw.numbers for raw in table.columns])
    assume(not (np.abs(cells) > 1e300).any() and not np.isnan(cells).all(axis=0).any())
    model = quick(noise="gaussian", max_iter=1, contamination=0.5).fit(frame)
    sknce.save(model, tmp_path / "model")
    model = sknce.load(tmp_path / "model")
    space = model.energy_.space_
    written = space.write(space.read(table), np.random.default_rng(0))
    pairs = zip(table.columns, space.columns, strict=True)
    # Whole numbers beyond 2**53 are kept exactly only as levels.
    if all(raw.labels is None or x.type == "categorical" for raw, x in pairs):
        assert_same(write_table(written, as_frame=True), frame)

    samples, filled = model.sample(30, 0), model.impute(frame)
    assert dtypes(samples) == dtypes(filled) == dtypes(frame)
    assert not nw.from_native(filled).null_count().to_numpy().any()
    for rows in (frame, samples, filled):
        assert np.isfinite(model.score_samples(rows)).all()
