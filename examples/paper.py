"""From a data frame to a paper's table and figure: how party and politics went with a vote for Dole in 1996."""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib import pyplot as plt

import fastlr
from fastlr import plot

DATA = Path(__file__).parents[1] / "data" / "anes96.csv"
FACTORS = ["party", "conservatism", "education", "high_income"]


def survey() -> pd.DataFrame:
    table = pd.read_csv(DATA)
    return table.assign(
        vote=table["vote"].map({0: "Clinton", 1: "Dole"}),
        party=pd.cut(table["PID"], [-1, 1, 4, 6], labels=["Democrat", "independent", "Republican"]),
        conservatism=table["selfLR"],
        education=pd.cut(table["educ"], [0, 3, 5, 7], labels=["school", "some college", "degree"]),
        high_income=table["income"] > table["income"].median(),
    )


def odds_table(voters: pd.DataFrame, adjusted: fastlr.LogitResult) -> fastlr.Table:
    """Each factor's odds ratios from a model of its own, beside those from the model that has them all."""

    def cells(fit: fastlr.LogitResult) -> dict[str, str]:
        rows = fit.odds_ratios().to_frame().drop("Intercept")
        return {term: f"{row.odds_ratio:.2f} ({row.low:.2f} to {row.high:.2f})" for term, row in rows.iterrows()}

    crude = {term: cell for name in FACTORS for term, cell in cells(fastlr.logit(f"vote ~ {name}", voters)).items()}
    together = cells(adjusted)
    columns = {"Factor": list(crude), "Crude": list(crude.values()), "Adjusted": [together[term] for term in crude]}
    return fastlr.Table(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("figures"), help="the folder for the table and the figure")
    output = parser.parse_args().output
    output.mkdir(parents=True, exist_ok=True)
    voters = survey()

    fit = fastlr.logit(f"vote ~ {' + '.join(FACTORS)} + ns(age, df=3)", data=voters)
    table = odds_table(voters, fit)
    caption = "Odds ratios of a vote for Dole, with 95% intervals. The adjusted ones also allow for age."
    (output / "paper_table.tex").write_text(table.to_latex(caption=caption, label="tab:odds"), encoding="utf-8")
    print(table.to_markdown(), fit.anova(), fit.margins("party", compare="difference"), fit.diagnostics(), sep="\n\n")

    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5), layout="constrained")
    plot.odds_ratios(fit, ax=left)
    plot.margins(fit, "conservatism", by="party", ax=right)
    figure.savefig(output / "paper_figure.png", dpi=150)
    print(f"\nThe table and the figure are in {output}.")


if __name__ == "__main__":
    main()
