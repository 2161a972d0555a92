"""What the kernels' public functions accept, and how they refuse the rest."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import fastlr
from tests.oracles import definitions

# Small whole numbers, which every dtype holds exactly.
X = np.random.default_rng(0).integers(0, 4, (40, 3)).astype(float)
GOOD = {"theta": np.array([1.0, -1.0, 0.0]), "X": X, "y": np.arange(40.0) % 2, "weights": np.arange(40.0) % 3 + 1}


def descend(**arguments):
    return fastlr.gradient_descent(**{"steps": 3, "learning_rate": 0.01} | arguments)


every_function = pytest.mark.parametrize(
    "function", [fastlr.log_loss, fastlr.gradient, fastlr.loss_and_gradient, fastlr.hessian, descend]
)


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def read_only(array):
    return np.broadcast_to(array, array.shape)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


ANY_ARRAY = {
    "list": np.ndarray.tolist,
    "float32": lambda a: a.astype(np.float32),
    "float16": lambda a: a.astype(np.float16),
    "int64": lambda a: a.astype(np.int64),
    "int8": lambda a: a.astype(np.int8),
    "object": lambda a: a.astype(object),
    "big-endian": lambda a: a.astype(">f8"),
    "strided": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "nothing masked": np.ma.masked_invalid,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda a: pd.DataFrame(a).astype("Int64"),
    "polars": pl.DataFrame,
}
VECTOR = {"column": lambda a: a[:, None], "pandas series": pd.Series, "polars series": pl.Series, "tuple": tuple}
FORMS = {
    "theta": ANY_ARRAY | VECTOR | {"row": np.atleast_2d, "matrix": np.matrix},
    "X": ANY_ARRAY
    | {"fortran": np.asfortranarray, "matrix": np.matrix, "csr": sparse.csr_array, "coo": sparse.coo_matrix},
    "y": ANY_ARRAY | VECTOR | {"bool": lambda a: a == 1, "matrix": lambda a: np.matrix(a).T},
    "weights": ANY_ARRAY | VECTOR,
}


@pytest.mark.parametrize(("name", "form"), [(name, form) for name in FORMS for form in FORMS[name]])
def test_every_form_gives_the_same_plain_result(name, form):
    for function in (fastlr.log_loss, fastlr.gradient, fastlr.loss_and_gradient, fastlr.hessian, descend):
        results = parts(function(**GOOD | {name: FORMS[name][form](GOOD[name])}))
        for result, expected in zip(results, parts(function(**GOOD)), strict=True):
            assert type(result) is type(expected)
            assert type(result) in (float, np.ndarray)
            np.testing.assert_allclose(result, expected, rtol=1e-13, strict=True)


def test_frame_of_mixed_columns():
    frame = pd.DataFrame({"count": X[:, 0].astype(int), "flag": X[:, 1] > 1, "size": X[:, 2]})
    expected = definitions.derivatives(GOOD["theta"], frame.astype(float), GOOD["y"])[0]
    assert fastlr.log_loss(GOOD["theta"], frame, GOOD["y"]) == pytest.approx(expected, rel=1e-13)


@every_function
def test_inputs_are_neither_changed_nor_shared(function):
    arguments = copy.deepcopy(GOOD) | {"l2": np.ones(3)}
    results = parts(function(**arguments))
    np.testing.assert_equal(arguments, GOOD | {"l2": np.ones(3)})
    assert all(array.flags.writeable for array in arguments.values())
    earlier = [*arguments.values(), *parts(function(**arguments))]
    assert not any(np.shares_memory(result, array) for result in results for array in earlier)


def spoiled(name, value):
    array = GOOD[name].astype(type(value) if isinstance(value, float | complex) else object)
    array.flat[-1] = value
    return array


BAD = [
    *[(name, spoiled(name, value)) for name in GOOD for value in (np.nan, np.inf, -np.inf, None, "a", 1j)],
    *[(name, GOOD[name][:-1]) for name in GOOD],
    *[(name, np.concatenate([GOOD[name]] * 2)) for name in GOOD],
    *[(name, []) for name in GOOD],
    *[(name, "text") for name in GOOD],
    *[(name, np.ma.masked_equal(GOOD[name], 1)) for name in GOOD],
    ("theta", None),
    ("theta", np.ones((3, 3))),
    ("X", None),
    ("X", X[:, 0]),
    ("X", X[:, :2]),
    ("X", X[:, :0]),
    ("X", X[:, :, None]),
    ("X", X.T),
    ("X", [[1, 2, 3]] * 39 + [[1, 2]]),
    ("X", X.astype(int).astype("datetime64[D]")),
    ("X", pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": "text"})),
    ("X", pd.DataFrame(spoiled("X", np.nan)).astype("Int64")),
    ("X", pl.DataFrame(spoiled("X", np.nan)).fill_nan(None)),
    ("X", sparse.csr_array(spoiled("X", np.nan))),
    ("y", None),
    ("y", GOOD["y"].reshape(20, 2)),
    ("y", spoiled("y", 1.001)),
    ("y", spoiled("y", -1e-9)),
    ("y", 2 * GOOD["y"] - 1),
    ("weights", spoiled("weights", -1e-9)),
    *[("weights", np.full(40, value)) for value in (0, 1e-300, 1e308)],
    *[("l2", value) for value in (-1, np.nan, np.inf, "a", [1, 1], [1, 1, 1, 1], [1, -1, 1], np.eye(3))],
]


@every_function
@pytest.mark.parametrize(("name", "value"), BAD, ids=[f"{name}-{i}" for i, (name, _) in enumerate(BAD)])
def test_bad_argument_is_named(function, name, value):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        function(**GOOD | {name: value})


@every_function
def test_no_rows_are_refused(function):
    with pytest.raises(ValueError, match=r"\bX\b"):
        function(theta=GOOD["theta"], X=X[:0], y=[])


@every_function
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n", [9, 200_003])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_bad_cell_is_found_even_where_it_would_not_show_in_the_loss(function, order, n, value):
    """Its coefficient may be zero, or it may push the row to the right side with a loss of exactly zero."""
    rows = np.ones((n, 3), order=order)
    rows[n - 2, 1] = value
    for theta in ([0, 0, 0], [1, 1, 1]):
        with pytest.raises(ValueError, match=rf"\bX\b.*row {n - 2:,}|\bX\b.*row {n - 2}"):
            function(theta=theta, X=rows, y=np.ones(n))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("steps", value) for value in (-1, 2.5, "3", None, True, np.nan, np.inf, 10**30)],
        *[("learning_rate", value) for value in (0, -0.1, np.nan, np.inf, "0.1", [0.1, 0.1])],
        *[("tol", value) for value in (-1, np.nan, "0", None)],
    ],
)
def test_bad_descent_setting_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        descend(**GOOD | {name: value})


def test_descent_settings_may_be_numpy_scalars():
    result = descend(**GOOD, steps=np.int32(3), learning_rate=np.float32(0.125), tol=np.int64(0))
    np.testing.assert_equal(result, descend(**GOOD, learning_rate=0.125))
