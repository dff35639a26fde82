"""What the summary says, in each of its formats."""

import csv
import io
import re

import numpy as np
import pytest
from cases import base, draw

import robpen
from robpen.datasets import simulate


def words(results):
    return " ".join(str(results.summary()).split())


def test_the_summary_holds_the_fit():
    data = simulate("B-y", random_state=0).data.rename(index="r{}".format)
    results = robpen.dpd("y ~ .", data).fit()
    text, row = words(results), results.summary_frame().loc["x2"]
    assert f"x2 {row.coef:.4f} {row.std_err:.3f} {row.statistic:.3f} 0.000 {row.lower:.3f}" in text
    leader = results.get_influence().summary_frame().cooks_d.idxmax()
    for part in (
        "Selected: 5 of 500",
        f"sigma: {results.sigma:.4g}",
        f"sigma std err: {results.scale_bse:.3g}",
        "Outliers flagged: 10 (10.0%) Expected by chance: 0.3",
        f"Most influential rows: {leader},",
        "selected set as given; see debias() and multi_split()",
    ):
        assert part in text
    assert "[2]" not in text
    assert "WARNING" not in text
    assert results._repr_html_() == results.summary()._repr_html_()
    assert results.summary().tables[1].data[3][0] == "x2"


def test_the_summary_stays_short_unless_asked():
    sample = simulate("B-y", n=600, p=3000, coef=np.ones(45), random_state=0)
    results = robpen.DPD(sample.y, sample.X).fit()
    assert results.support.tolist() == [f"x{j}" for j in range(1, 46)]
    lines = str(results.summary()).splitlines()
    assert len(lines) < 60
    assert sum(bool(re.match(r"x\d|Intercept", line)) for line in lines) == 30
    assert "(16 more)" in words(results)
    assert "x45" in str(results.summary(max_rows=None))


def test_dropped_terms_are_named_when_the_columns_are_few():
    data = base().assign(treatment=list("ab") * 30)
    text = words(robpen.dpd("y ~ treatment + x0 + x1 + x5", data).fit())
    assert (
        "Dropped: treatment, x5. Keep a term with unpenalized=[...], or all with penalty=None"
        in text
    )


def test_names_stay_text_in_every_format():
    names = ["<script>", "a_b&c%", "=1+1"]
    data = base().rename(columns=dict(zip(["x0", "x1", "x2"], names, strict=True)))
    data = data.rename(columns={"x3": "<b>\n"}, index="@<i>{}".format)
    summary = robpen.dpd("y ~ .", data, unpenalized="=1+1").fit().summary()
    assert all(name in summary.as_text() for name in [*names, "<b>\\n"])
    assert "&lt;script&gt;" in summary.as_html()
    assert not re.search("<(script|b|i)>", summary.as_html())
    assert r"a\_b\&c\%" in summary.as_latex()
    cells = [cell for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row]
    assert "'=1+1" in cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)
    assert any(re.fullmatch(r"-\d\.\d{4}", cell) for cell in cells)


def test_a_far_row_that_carries_a_selection_is_named():
    data = base()
    assert "carries" not in words(robpen.dpd("y ~ .", data).fit())
    data.loc[17, ["x5", "y"]] += [60, -9]
    assert "row 17 carries x5" in words(robpen.dpd("y ~ .", data, unpenalized="x5").fit())


def test_flags_that_concentrate_are_pointed_out():
    textbook = {"spread": None, "errors": "normal", "alpha": 0.3}
    data, rng = base(n=300).assign(g=list("abcde") * 60), np.random.default_rng(5)
    noisy = data.assign(y=data.y + 3 * (data.g == "c") * rng.standard_normal(300))
    assert "concentrate in g = c" in words(robpen.dpd("y ~ .", noisy, **textbook).fit())
    noisy = data.assign(y=data.y + np.exp(data.y / 3 - 1.5) * rng.standard_normal(300))
    assert "concentrate where the fitted value >" in words(
        robpen.dpd("y ~ .", noisy, **textbook).fit()
    )
    in_x, in_y = (simulate(name, random_state=0).data for name in ("B-x-20", "B-y-20"))
    assert "(20 of 20, among 20 rows)" in words(robpen.dpd("y ~ .", in_x).fit())
    assert "concentrate" not in words(robpen.dpd("y ~ .", in_y).fit())


def test_a_stand_in_is_named_with_its_correlation():
    data = base().assign(near=lambda d: -d.x0 + 0.2 * d.x9)
    expected = np.corrcoef(data.x0, data.near)[0, 1]
    found = re.search(r"near with x0 \((.*?)\)", words(robpen.dpd("y ~ .", data).fit()))
    assert float(found[1]) == pytest.approx(expected, abs=0.01)


def test_setting_many_rows_aside_is_said_at_the_top():
    results = robpen.dpd("y ~ .", simulate("B-y-30", random_state=0).data).fit()
    assert str(results.summary()).splitlines()[2].startswith("WARNING: The fit sets aside 30%")


def test_a_bounded_bregman_loss_is_not_called_fragile():
    y, X = draw("binomial")
    assert "does not resist" not in words(
        robpen.Bregman(y, X, family="binomial", q="quadratic").fit()
    )
    assert "does not resist" in words(
        robpen.Bregman(y, X, family="binomial", q="exponential").fit()
    )


def test_an_empty_selection_from_many_columns_points_to_prediction():
    noise, signal = (robpen.datasets.simulate(s, random_state=0).data for s in ("noise", "B-y"))
    assert "No column was selected" in str(robpen.dpd("y ~ .", noise).fit().summary())
    assert "No column was selected" not in str(robpen.dpd("y ~ .", signal).fit().summary())


@pytest.mark.parametrize(("n", "p"), [(60, 8), (2000, 8), (100, 300)])
def test_the_printed_probabilities_are_those_of_inclusion(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + 2 * rng.normal(size=(n, 1))
    results = robpen.DPD(X[:, :4] @ [3, 2, 1, 0.3] + rng.normal(size=n), X).fit()
    printed = {row[0]: float(row[-1]) for row in results.summary().tables[1].data[2:]}
    assert printed == pytest.approx(results.inclusion[results.support].to_dict(), abs=0.005)
