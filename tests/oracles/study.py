"""The rows of `tests/fixtures/after_fit.R`, and the fits that it makes of them."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd

import fastlr

RIGHT = "~ x + t * log(age) + g + offset(o)"
R = json.loads((Path(__file__).parents[1] / "fixtures" / "after_fit.json").read_text())
CASES = {
    "plain": ("y", {}),
    "frequency": ("y", {"weights": "count"}),
    "trials": ("k", {"trials": "n"}),
    "quasi": ("k", {"trials": "n", "cov": "quasi"}),
    "HC3": ("y", {"cov": "HC3"}),
    "two_way": ("y", {"groups": ["site", "age"]}),
    "survey": ("y", {"weights": "w", "groups": "site", "strata": "region"}),
}


def rows():
    i = np.arange(1, 241)
    d = pd.DataFrame({"x": 2 * np.sin(i), "age": 30 + i * 7 % 41, "t": 1 * (i % 5 < 2)})
    d = d.assign(g=np.array(["a", "b", "c"])[i * i % 7 % 3], count=1 + i % 3, w=0.5 + i % 11 / 4, n=2 + i % 6)
    d = d.assign(o=np.cos(3 * i) / 2, site=i % 24, region=i % 4)
    score = 0.5 * d.x + 0.04 * (d.age - 50) + d.t + 2.5 * np.cos(i * i)
    d = d.assign(y=1 * (score > 0.5), k=np.rint(d.n / (1 + np.exp(0.5 - score))))
    d["three"] = np.array(["bus", "car", "rail"])[np.digitize(score, [-0.5, 1.5])]
    d.loc[[2, 49, 50], "x"] = np.nan
    return d


@functools.cache
def fitted(case):
    response, options = CASES[case]
    return fastlr.logit(response + RIGHT, data=rows(), **options)
