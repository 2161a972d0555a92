"""Who meant to vote for Dole in 1996? Inference with `fastlr.logit` on the American National Election Studies."""

import argparse
import warnings
from pathlib import Path

import pandas as pd

import fastlr
from fastlr import plot

DATA = Path(__file__).parents[1] / "data" / "anes96.csv"
PARTIES = ["Democrat", "independent", "Republican"]


def survey() -> pd.DataFrame:
    table = pd.read_csv(DATA)
    return table.assign(
        vote=table["vote"].map({0: "Clinton", 1: "Dole"}),
        party=pd.cut(table["PID"], [-1, 1, 4, 6], labels=PARTIES),  # leaners count as independent
        decades=table["age"] / 10,
    )


def show(*parts: object) -> None:
    print(*parts, sep="\n", end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("figures"), help="the folder for the plots")
    output = parser.parse_args().output
    voters = survey()

    formula = "vote ~ party + selfLR + ClinLR + DoleLR + decades + educ + income"
    fit = fastlr.logit(formula, data=voters)
    show(fit.summary())
    show(fit.odds_ratios(method="profile"))
    show(fit.marginal_effects())

    statistic, df, p_value = fit.lr_test(fastlr.logit("vote ~ party + selfLR + ClinLR + DoleLR", data=voters))
    show(f"Age, education and income together: chi-squared {statistic:.2f} on {df} df, p = {p_value:.2f}")

    typical = pd.DataFrame({"party": PARTIES}).assign(**voters.median(numeric_only=True))
    answers = zip(PARTIES, fit.predict(typical), fit.predict_interval(typical), strict=True)
    show(
        "The chance that an otherwise median voter picks Dole:",
        *(f"  {party:12} {p:.3f} ({low:.3f} to {high:.3f})" for party, p, (low, high) in answers),
    )

    # Among the young, every strong Democrat chose Clinton, so no finite odds ratio is the likeliest.
    young = voters[voters["age"] < 30].assign(strong_democrat=voters["PID"] == 0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        separated = fastlr.logit("vote ~ strong_democrat + selfLR", data=young)
    show(*(f"{warning.category.__name__}: {warning.message}" for warning in caught))
    show(separated.summary())
    show(fastlr.logit("vote ~ strong_democrat + selfLR", data=young, firth=True).summary())

    show(fastlr.logit("party ~ selfLR + decades + income", data=voters, cov="HC1").summary())

    output.mkdir(parents=True, exist_ok=True)
    training, held_out = voters[::2], voters[1::2]
    for name, ax in {
        "odds_ratios": plot.odds_ratios(fit),
        "calibration": plot.calibration(fastlr.logit(formula, data=training), held_out, held_out["vote"], bins=8),
    }.items():
        ax.get_figure(root=True).savefig(output / f"election_{name}.png")  # type: ignore[union-attr]
    print(f"The plots are in {output}.")


if __name__ == "__main__":
    main()
