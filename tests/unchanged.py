"""Wraps the public calls, so that every test also checks that its arrays and frames come back as they went in."""

import functools
import inspect
import sys
import zlib

import numpy as np
from scipy import sparse

import fastlr

__name__ = "fastlr.unchanged"  # so that warnings pass over these frames, as they do the library's own
CALL = compile("_function(*_arguments, **_options)", "", "eval")


def fingerprint(value):
    if isinstance(value, np.ndarray):
        checksum = 0
        if not value.dtype.hasobject:  # in pieces, since some tests measure the memory that a call takes
            for piece in np.nditer(value, ["external_loop", "buffered", "zerosize_ok"], buffersize=2**13):
                checksum = zlib.crc32(piece.tobytes(), checksum)
        return value.shape, value.dtype, value.flags.writeable, checksum
    if sparse.issparse(value):
        return [fingerprint(getattr(value, part, None)) for part in ("data", "indices", "indptr", "coords")]
    if type(value).__module__.startswith("pandas") and hasattr(value, "iloc"):
        columns = [value] if value.ndim == 1 else [column for _, column in value.items()]
        return [fingerprint(column.to_numpy()) for column in columns if isinstance(column.dtype, np.dtype)]
    if isinstance(value, dict | tuple):
        return [fingerprint(each) for each in (value.values() if isinstance(value, dict) else value)]
    return None


def watched(function):
    @functools.wraps(function)
    def call(*arguments, **options):
        inputs, caller = (arguments, options), sys._getframe(1)
        before = fingerprint(inputs)
        # The call is made as if from the caller's line, since formulas read its variables and warnings name its file.
        code = CALL.replace(co_filename=caller.f_code.co_filename, co_firstlineno=caller.f_lineno)
        scope = {**caller.f_locals, "_function": function, "_arguments": arguments, "_options": options}
        try:
            return eval(code, caller.f_globals, scope)
        finally:
            assert fingerprint(inputs) == before, f"{function.__qualname__} changed its input"

    return call


def watch(patch):
    # The sigmoids may write to their input, when it is also `out`.
    for name in set(fastlr.__all__) - {"sigmoid", "log_sigmoid"}:
        if inspect.isfunction(public := getattr(fastlr, name)):
            patch.setattr(fastlr, name, watched(public))
        elif inspect.isclass(public):
            for method in ("fit", "predict", "predict_proba", "predict_interval", "decision_function", "score"):
                if hasattr(public, method):
                    patch.setattr(public, method, watched(getattr(public, method)))
