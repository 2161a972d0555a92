"""What a formula makes of its response, its columns' names and types, and the vectors that go with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from fastlr.inference import formula


@pytest.mark.parametrize("form", ["names", "vectors", "frame"])
def test_several_groups_and_strata_follow_the_kept_rows(frame, form):
    frame = frame[["y", "x", "clinic", "rank", "town"]].assign(town=frame.town.mask(frame.index < 3))
    frame["rank"] = frame["rank"].mask(frame.index == 9)
    groups = {"names": ["clinic", "rank"], "vectors": [frame.clinic, frame["rank"]], "frame": frame[["clinic", "rank"]]}
    given = {"weights": None, "trials": None, "offset": None, "groups": groups[form], "strata": "town"}
    reading = formula.read("y ~ ." if form == "names" else "y ~ x", frame, True, given, {})
    assert (reading.coding.names, reading.dropped) == (["x"], 4)
    for found, name in zip([*reading.vectors["groups"], reading.vectors["strata"]], frame.columns[2:], strict=True):
        assert_array_equal(np.array(found.levels)[found.codes], frame.dropna()[name])


def test_the_response_has_the_reference_that_it_names(frame):
    fit = fastlr.logit("C(y, Treatment(1)) ~ x", data=frame)
    assert_allclose(fit.coef, -fastlr.logit("y ~ x", data=frame).coef)
    assert fastlr.logit("C(town, Treatment('York')) ~ x", data=frame).classes.tolist() == ["York", "Bath", "Ely"]
    with pytest.raises(ValueError, match="the response"):
        fastlr.logit("C(town, Treatment('Hull')) ~ x", data=frame)
