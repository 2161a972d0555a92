"""Use an installed fastlr as its users would. Run from an empty folder, with the install's folder as the argument."""

import sys
from pathlib import Path

import numpy as np

import fastlr

package = Path(fastlr.__file__).resolve().parent
assert package.is_relative_to(Path(sys.argv[1]).resolve()), f"fastlr was imported from {package}"
assert (package / "py.typed").exists()

# Three of the four rows at x = 1 are positive, and one of the four at x = 0.
X, y = np.repeat([[0.0], [1.0]], 4, axis=0), [0, 0, 0, 1, 0, 1, 1, 1]
theta, _ = fastlr.gradient_descent([0, 0], np.column_stack([np.ones(8), X]), y, 5000)
np.testing.assert_allclose(theta, np.log([1 / 3, 9]))

fastlr.save(fastlr.LogisticRegression(C=np.inf).fit(X, y), "model.json")
np.testing.assert_allclose(fastlr.load("model.json").predict_proba([[1.0]]), [[0.25, 0.75]], atol=1e-6)
print(f"{package} works")
