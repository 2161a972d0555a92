"""Scan simulated genotypes for a disease, fit the top hit in each clinic, and bootstrap its odds ratio.

Run: python examples/association_scan.py
"""

import time

import numpy as np

import fastlr

PEOPLE, VARIANTS = 3_000, 5_000
CAUSAL = {700: 0.6, 3_100: -0.5}  # each variant's effect on the log-odds


def main() -> None:
    rng = np.random.default_rng(0)
    frequencies = rng.permutation(np.geomspace(0.0005, 0.5, VARIANTS))
    frequencies[list(CAUSAL)] = 0.3
    G = rng.binomial(2, frequencies, (PEOPLE, VARIANTS)).astype(np.int8)
    covariates = {"age": rng.normal(55, 8, PEOPLE), "sex": rng.choice(["female", "male"], PEOPLE)}
    clinic = rng.choice(["east", "north", "south", "west"], PEOPLE)
    log_odds = 0.04 * (covariates["age"] - 55) + G[:, list(CAUSAL)] @ list(CAUSAL.values()) - 1
    ill = log_odds > rng.logistic(size=PEOPLE)

    # A rare variant is often carried by cases alone or controls alone, and then only Firth's estimate is finite.
    # One that nobody carries has no estimate at all, so it is left out.
    carried = np.flatnonzero(G.any(axis=0))
    start = time.perf_counter()
    scan = fastlr.scan(G[:, carried], ill, covariates, firth="fallback")
    seconds = time.perf_counter() - start
    print(f"Scanned {len(scan):,} variants in {seconds:.2f} s, with any compiling. {scan.firth.sum()} needed Firth.")
    hits = np.flatnonzero(scan.p_value < 0.05 / len(scan))
    for k in hits:
        print(f"variant {carried[k]}: log odds ratio {scan.coef[k]:.2f}, p = {scan.p_value[k]:.1e}")

    X = {"copies": G[:, carried[scan.log_p_value.argmin()]], **covariates}
    print(fastlr.logit_by(X, ill, clinic), end="\n\n")

    resamples = fastlr.logit(X, ill).bootstrap(2_000, seed=0)
    low, high = np.exp(resamples.conf_int(0.95, "bca")[1])
    print(f"Odds ratio for each copy: {np.exp(resamples.estimate[1]):.2f} (95% BCa interval {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
