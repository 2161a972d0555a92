import datetime
import inspect
import json
import os
import pickle
import pkgutil
import runpy
import uuid
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from sklearn import linear_model, metrics, model_selection

import fastlr
from fastlr._format import codec, files, schema

VERSION_1 = Path(__file__).parent / "fixtures" / "logistic_regression_v1.json"
OLD = VERSION_1.with_name("version_1")

X = np.random.default_rng(0).normal(size=(60, 3))
CODES = np.arange(60) % 3


def assert_identical(a, b):
    assert type(a) is type(b)
    if isinstance(a, np.random.RandomState):
        assert_identical(a.get_state(), b.get_state())
    elif isinstance(a, np.ndarray | np.generic):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        assert_identical(a.tolist(), b.tolist())
    elif isinstance(a, dict):
        assert_identical(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_identical(*pair)
    else:
        assert repr(a) == repr(b)  # Unlike ==, this tells -0.0 from 0.0 and matches NaN.


def public_state(model):
    return {name: value for name, value in sorted(vars(model).items()) if not name.startswith("_")}


@pytest.fixture
def model():
    return fastlr.LogisticRegression(random_state=np.random.RandomState(0)).fit(X, CODES)


@pytest.fixture
def path(tmp_path, model):
    fastlr.save(model, tmp_path / "model.json")
    return tmp_path / "model.json"


def rewrite(path, change):
    """Change the model in a file and mend the checksum, as a faulty writer would."""
    document = json.loads(path.read_text())
    change(document["model"])
    path.write_text(json.dumps(document | {"sha256": files.checksum(document["model"])}))


dtypes = st.one_of(
    hnp.boolean_dtypes(),
    hnp.integer_dtypes(),
    hnp.unsigned_integer_dtypes(),
    hnp.floating_dtypes(),
    hnp.unicode_string_dtypes(),
    hnp.byte_string_dtypes(),
    hnp.datetime64_dtypes(endianness="="),
    hnp.timedelta64_dtypes(endianness="="),
)
keys = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates()
arrays = hnp.arrays(dtypes, hnp.array_shapes(min_dims=0, min_side=0, max_side=3))
values = st.recursive(
    keys | arrays | dtypes.flatmap(lambda dtype: hnp.arrays(dtype, ())).map(lambda array: array[()]),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=8,
)


def through_json(value):
    return codec.decode(json.loads(json.dumps(codec.encode(value), allow_nan=False)))


@given(values, arrays)
def test_any_plain_value_comes_back_exactly(value, array):
    assert_identical(through_json([value, array]), [value, array])


@pytest.mark.parametrize(
    "value",
    [
        np.array([np.inf, -np.inf, np.nan, -0.0, 5e-324, 0.1]),
        np.array([2**64 - 1], np.uint64),
        np.array(["é", "b"], np.dtypes.StringDType()),
        np.fromiter([(1, "a"), (2, "b")], object),
        {"type": "float", "value": "inf"},
    ],
)
def test_awkward_values_come_back_exactly(value):
    assert_identical(through_json(value), value)


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-1, 1], np.int8),
        np.array([0, 1, 2], np.float32),
        np.array(["no", "peut-être", "yes"]),
        np.array(["1", "2"], object),
    ],
    ids=lambda classes: classes.dtype.name,
)
@pytest.mark.parametrize("rows", [X, X.astype(np.float32), pd.DataFrame(X, columns=["a", "ü", '"'])])
def test_round_trip_is_exact(tmp_path, classes, rows):
    model = fastlr.LogisticRegression(C=np.inf, class_weight={classes[0]: 0.3, classes.tolist()[1]: 2})
    model.fit(rows, classes[CODES % len(classes)])
    fastlr.save(model, str(tmp_path / "model.json"))
    loaded = fastlr.load(str(tmp_path / "model.json"))
    assert_identical(public_state(loaded), public_state(model))
    assert_identical(loaded.predict_proba(rows), model.predict_proba(rows))
    assert_identical(loaded.predict(rows), model.predict(rows))


AUTUMN = pd.date_range("2021-10-31 00:30", periods=3, freq="h", tz="UTC")  # London has 01:30 twice
LABELS = {
    "cut": pd.cut(np.arange(3.0), 3),
    "cut times": pd.cut(AUTUMN, 3),
    "zone": AUTUMN.tz_convert(ZoneInfo("Europe/London")).as_unit("ns") + pd.Timedelta(1),
    "offset": AUTUMN.tz_convert(datetime.timezone(datetime.timedelta(hours=5.5))),
    "naive": AUTUMN.tz_localize(None).astype(object),
    "datetime": pd.Index(AUTUMN[1] + pd.to_timedelta([-99, 0, 99], "D"))
    .tz_convert(ZoneInfo("Europe/London"))
    .to_pydatetime(),
    "periods": pd.period_range("2020", periods=3, freq="Q"),
    "durations": pd.to_timedelta([-1, 0, 5], "h").astype(object),
    "timedelta": pd.to_timedelta([-1, 0, 5], "h").to_pytimedelta(),
    "decimals": np.array([Decimal("1.10"), Decimal(2), Decimal("3e2")]),
    "uuids": np.array([uuid.UUID(int=k) for k in range(3)]),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_that_are_objects(tmp_path, labels):
    y, path = pd.Series(labels[CODES], dtype=labels.dtype), tmp_path / "model.json"
    fastlr.save(model := fastlr.LogisticRegression(class_weight={y[0]: 2}).fit(X, y), path)
    assert_identical(public_state(loaded := fastlr.load(path)), public_state(model))
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert loaded.score(X, y) == model.score(X, y)
    for fit, name in ((fastlr.logit_by(X[:, 0], np.arange(60) % 2, y), "labels"), (fastlr.logit(X, y), "classes")):
        fastlr.save(fit, path)
        assert_identical(getattr(fastlr.load(path), name), getattr(fit, name))


@pytest.mark.parametrize(
    "options",
    [
        {"scoring": metrics.get_scorer("neg_brier_score")},
        {"scoring": metrics.make_scorer(metrics.fbeta_score, beta=2, average="macro")},
        {"cv": model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=1), "Cs": range(1, 3)},
    ],
)
def test_a_loaded_search_repeats_itself(tmp_path, options):
    model = fastlr.LogisticRegressionCV(**{"Cs": 2, "cv": 2} | options).fit(X, CODES % 2)
    fastlr.save(model, tmp_path / "model.json")
    loaded = fastlr.load(tmp_path / "model.json")
    assert repr(loaded) == repr(model)
    assert_identical(loaded.fit(X, CODES % 2).scores_, model.scores_)


def test_a_scorer_is_never_code(path):
    def f1_score(y, predicted):
        return 1.0

    model = fastlr.LogisticRegressionCV(2, cv=2, scoring=metrics.make_scorer(f1_score)).fit(X, CODES)
    with pytest.raises(TypeError, match="scoring: Cannot save a scorer of f1_score"):
        fastlr.save(model, path)
    fastlr.save(model.set_params(scoring=metrics.get_scorer("accuracy")), path)
    rewrite(path, lambda model: model["arguments"]["scoring"]["value"].__setitem__(0, "get_scorer"))
    with pytest.raises(ValueError, match="is damaged"):
        fastlr.load(path)


def test_a_sparsified_model(model, path):
    expected = model.predict_proba(X)
    fastlr.save(model.sparsify(), path)
    assert type(fastlr.load(path).coef_) is type(model.coef_)
    assert_identical(fastlr.load(path).predict_proba(X), expected)


def test_numpy_parameters_and_random_state(model, path):
    model.random_state.standard_normal()  # Leaves a second normal draw waiting in the state.
    model.set_params(
        C=np.array(2.5), tol=np.float32(1e-4), class_weight=dict(zip(model.classes_, np.ones(3), strict=True))
    )
    fastlr.save(model, path)
    assert_identical(fastlr.load(path).get_params(), model.get_params())


def test_loaded_model_warm_starts(model, path):
    loaded = fastlr.load(path).set_params(warm_start=True).fit(X, CODES)
    assert_identical(loaded.coef_, model.set_params(warm_start=True).fit(X, CODES).coef_)


def test_version_1_file_still_loads():
    model = fastlr.load(VERSION_1)
    survey = pd.read_csv(Path(__file__).parents[1] / "data" / "anes96.csv")
    rows, votes = survey[["selfLR", "age", "educ"]], np.where(survey["vote"], "Dole", "Clinton")
    peer = linear_model.LogisticRegression(C=0.5, class_weight={"Dole": 2.0}, solver="newton-cholesky", tol=1e-12)
    assert (model.C, model.class_weight, model.classes_.tolist()) == (0.5, {"Dole": 2.0}, ["Clinton", "Dole"])
    np.testing.assert_allclose(model.predict_proba(rows), peer.fit(rows, votes).predict_proba(rows), atol=1e-6)


def test_version_1_result_still_loads():
    survey = pd.read_csv(Path(__file__).parents[1] / "data" / "anes96.csv").query("educ > 4")
    fit = fastlr.logit("vote ~ selfLR + C(educ)", data=survey, cov="cluster", groups="income")
    loaded = fastlr.load(VERSION_1.with_name("logit_v1.json"))
    assert str(loaded.summary()) == str(fit.summary())
    np.testing.assert_allclose(loaded.predict_interval(survey), fit.predict_interval(survey))


@pytest.mark.parametrize("path", [*OLD.glob("*.json"), *OLD.glob("*.pickle")], ids=lambda path: path.name)
def test_what_the_first_release_wrote_reports_the_same_numbers(path, tmp_path):
    numbers, expected = runpy.run_path(OLD / "make.py")["numbers"], json.loads((OLD / "expected.txt").read_text())
    model = fastlr.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    fastlr.save(model, tmp_path / "again.json")
    for each in (model, fastlr.load(tmp_path / "again.json")):
        np.testing.assert_allclose(numbers(each), expected[path.stem], rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("name", [name for name, kind in schema.KINDS.items() if kind.fields is not None])
def test_the_schema_leaves_out_no_argument(name):
    kind = schema.KINDS[name]
    arguments = {each.lstrip("_") for each in inspect.signature(pkgutil.resolve_name(kind.where)).parameters}
    assert arguments - set(kind.fields.split()) == ({"covariance", "rows"} if name == "LogitResult" else set())


def test_a_family_that_does_not_suit_the_estimate_is_refused(path):
    fastlr.save(fastlr.logit(X, CODES), path)
    rewrite(path, lambda model: model["arguments"]["estimate"]["arguments"]["family"]["arguments"].update(classes=4))
    with pytest.raises(ValueError, match="is damaged: the estimate does not suit"):
        fastlr.load(path)


def test_file_is_strict_json_and_may_be_reformatted(model, path):
    fastlr.save(model.set_params(C=np.inf), path)
    document = json.loads(path.read_text(), parse_constant=pytest.fail)
    path.write_text(json.dumps(document, indent=2, sort_keys=True), encoding="utf-8-sig", newline="\r\n")
    assert_identical(fastlr.load(path).coef_, model.coef_)


def test_newer_file_is_refused(path):
    path.write_text(json.dumps({"format": "fastlr", "version": schema.VERSION + 1}))
    with pytest.raises(ValueError, match="newer fastlr"):
        fastlr.load(path)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"a": 1}', b"\xff\x00\x01", b"[" * 100_000, pickle.dumps({})])
def test_foreign_file_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"model\.json .*not written by fastlr\.save"):
        fastlr.load(path)


def test_no_damaged_byte_changes_the_model_unnoticed(tmp_path):
    content, expected = VERSION_1.read_bytes().strip(), public_state(fastlr.load(VERSION_1))
    path, messages = tmp_path / "model.json", []
    for i, byte in enumerate(content):
        for damaged in (content[:i], content[:i] + bytes([byte ^ 1]) + content[i + 1 :]):
            path.write_bytes(damaged)
            try:  # A float's seventeenth digit may change and leave its value alone.
                assert_identical(public_state(fastlr.load(path)), expected)
            except ValueError as error:
                messages.append(str(error))
    assert all(message.startswith(str(path)) for message in messages)


def array(value):
    return codec.encode(np.asarray(value))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("coef_", array(np.ones((3, 2))), "coef_ has shape"),
        ("coef_", array(np.ones(9)), "coef_ has shape"),
        ("coef_", array(np.ones((3, 3), object)), "coef_ is not an array of floats"),
        ("coef_", array(np.ones((3, 3))) | {"value": [1.0]}, "reshape"),
        ("coef_", {"type": "array"}, "'dtype' is missing"),
        ("intercept_", array([0.0]), "intercept_ has shape"),
        ("classes_", array([0, 1]), "coef_ has shape"),
        ("classes_", array([0]), "1 classes"),
        ("n_features_in_", 4, "coef_ has shape"),
        ("n_features_in_", None, "None features"),
        ("feature_names_in_", array(["a"]), "feature_names_in_ has shape"),
        ("predict", 1, "not a fitted attribute"),
        ("__class__", 1, "not a fitted attribute"),
    ],
)
def test_inconsistent_model_is_refused(path, name, value, message):
    rewrite(path, lambda model: model["fitted"].update({name: value}))
    with pytest.raises(ValueError, match=f"is damaged: .*{message}"):
        fastlr.load(path)


def test_random_state_outside_its_words_is_refused(path):
    rewrite(path, lambda model: model["arguments"]["random_state"]["value"].__setitem__(2, 625))
    with pytest.raises(ValueError, match="position is 625"):
        fastlr.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.update(type="collections:Counter"),
        lambda model: model["arguments"].update(C={"type": "collections.Counter", "arguments": {}, "fitted": {}}),
        lambda model: model["arguments"].update(colour="red"),
    ],
)
def test_only_known_names_are_built(path, change):
    rewrite(path, change)
    with pytest.raises(ValueError, match="does not know"):
        fastlr.load(path)


def test_missing_argument_takes_its_default(path):
    rewrite(path, lambda model: model["arguments"].pop("tol"))
    assert fastlr.load(path).tol == fastlr.LogisticRegression().tol


def test_what_cannot_be_saved_leaves_the_file_alone(model, path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match="not fitted"):
        fastlr.save(fastlr.LogisticRegression(), path)
    with pytest.raises(TypeError, match="Cannot save a sklearn"):
        fastlr.save(linear_model.LogisticRegression().fit(X, CODES), path)
    with pytest.raises(TypeError, match=r"class_weight: Cannot save a datetime\.time"):
        fastlr.save(model.set_params(class_weight={datetime.time(): 1}), path)
    assert path.read_bytes() == before


def test_failed_write_leaves_the_old_file_and_no_litter(model, path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        fastlr.save(model.set_params(C=2), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_bad_destination_is_named(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing\W+model\.json"):
        fastlr.save(model, tmp_path / "missing" / "model.json")
    with pytest.raises(ValueError, match="not a regular file"):
        fastlr.save(model, tmp_path)


def test_a_new_file_has_the_permissions_of_any_other_in_its_folder(model, tmp_path, monkeypatch):
    """On Windows a file takes them from the folder in which it is made, so the draft must be made in that one."""
    drafts, folder = [], tmp_path / "models"
    folder.mkdir()
    monkeypatch.setattr(os, "fsync", lambda _: drafts.extend(entry.is_file() for entry in folder.iterdir()))
    fastlr.save(model, folder / "model.json")
    (folder / "other").touch()
    assert drafts == [True]
    assert (folder / "model.json").stat().st_mode == (folder / "other").stat().st_mode


def test_a_read_only_file_that_cannot_be_replaced_leaves_no_litter(model, path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    path.chmod(0o400)
    monkeypatch.setattr(Path, "replace", refuse)  # as Windows does
    with pytest.raises(PermissionError, match=r"model\.json"):
        fastlr.save(model, path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_the_draft_of_a_private_file_is_private(model, path, monkeypatch):
    modes = []
    path.chmod(0o600)
    monkeypatch.setattr(os, "fsync", lambda descriptor: modes.append(os.fstat(descriptor).st_mode & 0o777))
    fastlr.save(model, path)
    assert modes == [0o600]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_saving_again_keeps_permissions_and_links(model, path):
    path.chmod(0o640)
    link = path.with_name("latest.json")
    link.symlink_to(path)
    fastlr.save(model.set_params(C=2), link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, fastlr.load(path).C) == (True, 0o640, 2)
