"""The hard cases and their pass rule."""

import json
import warnings

import numpy as np

import fastlr

KINDS = """almost_separated calendar_years_ridge complete_separation complete_separation_combination
constant_and_zero_ridge constant_column dummy_trap dummy_trap_ridge duplicate_column duplicate_column_ridge
float32_input heavy_tails huge_weights integer_input mixed_scales mixed_scales_ridge near_collinear newton_diverges
offset_large_mean offset_wide_spread outlier_agreeing outlier_contrary quasi_separation_combination
quasi_separation_rare_category rare_events raw_polynomial raw_unscaled raw_unscaled_ridge separable_tiny_ridge
strong_ridge sum_of_columns tiny_n tiny_weights unix_timestamps weights_wide_range wide_ridge
year_polynomial zero_column zero_weights_separation zero_weights_wild_rows""".split()  # noqa: SIM905


def load(folder, kind):
    case = json.loads((folder / "hard" / f"{kind}.json").read_text())
    case["X"] = np.array(case["X"], case["dtype"])
    for key in ("y", "sample_weight", "offset"):
        case[key] = None if case[key] is None else np.array(case[key])
    return case


def fit(case, rows=slice(None), repeats=1, convert=np.asarray):
    """The model fitted to some rows, which hold each of the case's that many times, and its warnings."""
    model = fastlr.LogisticRegression(np.inf if case["C"] is None else case["C"] / repeats)
    vectors = [None if case[key] is None else case[key][rows] for key in ("y", "sample_weight", "offset")]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(convert(case["X"][rows]), *vectors)
    return model, [warning.message for warning in caught]


def probabilities(case, intercept, coef):
    """On the rows with weight, in extended precision."""
    margins = case["X"].astype(np.longdouble) @ coef + intercept + (0 if case["offset"] is None else case["offset"])
    return ((1 + np.tanh(margins / 2)) / 2)[counted(case)]


def counted(case):
    return slice(None) if case["sample_weight"] is None else case["sample_weight"] > 0


def check(case, intercept, coef, caught):
    expect, kinds = case["expect"], [type(warning) for warning in caught]
    assert np.isfinite(coef).all()
    if expect["outcome"] == "separation":
        assert kinds == [fastlr.SeparationWarning], caught
        assert named(caught[0]) == set(expect["separating_columns"]), caught
        return
    error = np.abs(probabilities(case, intercept, coef) - np.array(expect["proba"])[counted(case)]).max()
    assert error < 1e-6
    if expect["outcome"] == "rank_deficient":
        assert kinds == [fastlr.CollinearityWarning], caught
        assert named(caught[0]) == set(expect["dependent_columns"]), caught
    else:
        assert not caught, caught
        errors = np.abs(np.append(intercept, coef) - np.append(expect["intercept"], expect["coef"]))
        assert (errors <= expect["tolerance"]).all(), errors / expect["tolerance"]


def named(warning):
    """The column numbers in a warning's first sentence."""
    words = str(warning).split(". ")[0].replace(",", " ").replace(";", " ").split()
    return {int(word) for word in words if word.isdigit()}
