"""What the plots draw."""

import itertools
import re
import subprocess
import sys
from functools import cache

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from scipy import stats

import robpen
from robpen.datasets import simulate

matplotlib.use("Agg")

NAMES = {"x1": "$x$", "x2": "a_b&c%", "x4": "_hidden", "x7": r"$\nosuch{$"}


@pytest.fixture(autouse=True)
def close_figures():
    # Tests in other files may have left some open.
    pyplot.close("all")
    yield
    pyplot.close("all")


def sample(scenario="B-y", n=100, p=12):
    return simulate(scenario, n, p, random_state=0).data


@cache
def default():
    data = sample()
    data["x2"] *= 1e6
    return robpen.dpd("y ~ .", data.rename(index="case {}".format)).fit()


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label() == label)
    return found


def points(ax, kind=None):
    chosen = [line for line in ax.lines if line.get_gid() and kind in (None, line.get_gid())]
    return np.vstack([np.empty((0, 2)), *(line.get_xydata() for line in chosen)])


def labels(ax):
    """The visible labels as drawn, having checked that no two overlap."""
    ax.figure.draw_without_rendering()
    texts = [text for text in ax.texts if text.get_visible()]
    boxes = [Text.get_window_extent(text) for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
    return {text.get_text(): box for text, box in zip(texts, boxes, strict=True)}


def share_of_panel(ax, xy):
    return np.ptp(ax.transData.transform(xy), axis=0) / ax.bbox.size


def test_path_draws_the_penalized_solutions_and_marks_the_chosen_lambda():
    results = default()
    ax = results.plot_path(standardize=False).axes[0]
    assert set(labels(ax)) == set(results.support)
    assert line(ax, "chosen").get_xdata()[0] == results.lam
    for name in results.support:
        lams, values = line(ax, name).get_data()
        assert values[lams == results.lam] == pytest.approx(results.params_penalized[name], 0.01)


def test_standardized_path_ignores_the_units_of_a_column():
    plain = robpen.dpd("y ~ .", sample()).fit()
    curves = [line(fit.plot_path().axes[0], "x2").get_ydata() for fit in (plain, default())]
    np.testing.assert_allclose(*curves, atol=1e-4)
    assert 0.3 < curves[1][-1] < 0.7


def test_infinite_and_ineligible_scores_do_not_flatten_the_criterion():
    results = robpen.dpd("y ~ .", sample(n=40, p=60)).fit(lam=[10, 0.5, 0.3, 0.2, 1e-3, 1e-4])
    table, ax = results.path.table, results.plot_criterion().axes[0]
    eligible = table.loc[table["eligible"], "criterion"]
    assert list(line(ax, "not eligible").get_xdata()) == list(table.index[~table["eligible"]])
    assert np.isfinite(line(ax, "not eligible").get_ydata()).all()
    assert np.ptp(ax.get_ylim()) < 1.5 * np.ptp(eligible)
    assert line(ax, "winner").get_xydata().tolist() == [[results.lam, eligible[results.lam]]]


def test_wide_ridge_has_error_bars_and_a_readable_number_of_names():
    results = robpen.dpd("y ~ .", sample(n=50, p=200), penalty="ridge").fit(lam=[30, 10, 3], cv=3)
    bars = np.array(results.plot_criterion().axes[0].collections[0].get_segments())
    np.testing.assert_allclose(np.ptp(bars[:, :, 1], axis=1), 2 * results.path.table["std_err"])
    assert len(labels(results.plot_path().axes[0])) == 12
    ax = results.plot_coefficients().axes[0]
    assert ax.get_title() == "No intervals; the 30 largest of 200 coefficients"
    assert len(points(results.plot_outlier_map().axes[0])) == 50


def test_coefficients_and_intervals_are_those_of_the_results():
    results = default()
    ax = results.plot_coefficients(alpha=0.2, standardize=False).axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == list(results.support)
    np.testing.assert_allclose(line(ax, "estimate").get_xdata(), results.params[results.support])
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(bars, results.conf_int(0.2).loc[results.support])


def test_outlier_map_agrees_with_the_influence_frame():
    data = sample()
    data.loc[0, "x1"] += 10
    data.loc[1, ["x1", "y"]] += [10, 15]
    results = robpen.dpd("y ~ .", data).fit()
    influence, ax = results.get_influence(), results.plot_outlier_map().axes[0]
    frame = influence.summary_frame()
    assert frame["class"].nunique() == 4
    for kind, rows in frame.groupby("class", observed=True):
        np.testing.assert_allclose(points(ax, kind), rows[["distance", "std_resid"]])
    assert ax.lines[0].get_xdata()[0] == influence.distance_cutoff
    assert [guide.get_ydata()[0] for guide in ax.lines[1:3]] == pytest.approx([-3, 3], 1e-4)


def test_cutoffs_separate_the_flagged_labels_of_a_binary_response():
    results = robpen.dpd("y ~ .", sample("logit-flip", 400), family="binomial").fit()
    ax = results.plot_outlier_map().axes[0]
    beyond = np.abs(points(ax)[:, 1]) > ax.lines[2].get_ydata()[0]
    assert beyond.sum() == results.outliers.sum() > 0


def test_row_labels_name_the_worst_rows_and_stay_apart_when_the_figure_shrinks():
    results = default()
    figure = results.plot_outlier_map()
    worst = set(results.resid.abs().nlargest(5).index)
    assert worst <= set(labels(figure.axes[0]))
    figure.set_size_inches(3, 2.5)
    assert worst & set(labels(figure.axes[0]))
    assert not labels(results.plot_outlier_map(max_labels=0).axes[0])


def test_sentinels_are_pinned_and_leave_room_for_the_other_rows():
    data = sample()
    data.loc[3, "y"], data.loc[5, "x1"] = 1e300, -1e300
    results = robpen.dpd("y ~ .", data).fit()
    panels = {"regular": results.plot_outlier_map(), "not flagged": results.plot_diagnostics()}
    for kind, figure in panels.items():
        ax = figure.axes[0]
        assert {"3", "5"} <= set(labels(ax))
        assert (share_of_panel(ax, points(ax, kind)) > 0.12).all()
        assert sum(len(mark.get_xdata()) for mark in ax.lines if mark.get_marker() == "^") == 2


def test_names_are_not_read_as_markup():
    data = sample().rename(columns=NAMES, index=r"$\row{}$".format)
    results = robpen.DPD(data["y"], data.drop(columns="y")).fit()
    drawn = labels(results.plot_path().axes[0])
    assert set(NAMES.values()) <= set(drawn)
    assert drawn["$x$"].width > 0.9 * drawn["x11"].width
    assert any(name.startswith(r"$\row") for name in labels(results.plot_outlier_map().axes[0]))
    figure = results.plot_coefficients()
    figure.draw_without_rendering()
    assert set(NAMES.values()) <= {text.get_text() for text in figure.axes[0].get_yticklabels()}


def test_diagnostics_show_residuals_quantiles_and_weights():
    results = default()
    fitted, qq, weights = results.plot_diagnostics().axes
    kept = ~results.outliers
    expected = np.column_stack([results.fittedvalues, results.resid / results.sigma])
    np.testing.assert_allclose(points(fitted, "not flagged"), expected[kept])
    np.testing.assert_allclose(
        points(weights, "not flagged")[:, 1], results.robustness_weights[kept]
    )
    x, y = points(qq).T
    np.testing.assert_allclose(x[np.argsort(y)], stats.norm.ppf(np.arange(0.005, 1, 0.01)))


@pytest.mark.parametrize(("scenario", "family"), [("poisson", "poisson"), ("logit", "binomial")])
def test_quantile_residuals_are_normal_and_seeded(scenario, family):
    results = robpen.dpd("y ~ .", sample(scenario, 2000), family=family, penalty=None).fit()
    first, again, other = (
        points(results.plot_diagnostics(random_state=seed).axes[0]) for seed in (None, None, 1)
    )
    assert stats.kstest(first[:, 1], "norm").pvalue > 0.01
    assert np.corrcoef(first.T)[0, 1] == pytest.approx(0, abs=0.06)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_influence_curves_have_their_closed_forms():
    beta, sigma = default().plot_influence().axes
    z, values = line(beta, "alpha = 0.3 (this fit)").get_data()
    np.testing.assert_allclose(values, 1.3**1.5 * z * np.exp(-0.15 * z**2), atol=1e-8)
    np.testing.assert_allclose(line(beta, "alpha = 0").get_ydata(), z, atol=1e-8)
    np.testing.assert_allclose(line(sigma, "alpha = 0").get_ydata(), (z**2 - 1) / 2, atol=1e-8)


def test_surfaces_are_high_only_for_maximum_likelihood():
    axes = default().plot_influence("surface").axes
    assert [ax.get_title().split(", ")[1] for ax in axes] == ["alpha = 0", "alpha = 0.3"] * 2
    # The largest |x| is 4, and the largest residual 8 + 4.
    peak = 1.3**1.5 * np.exp(-0.5) / np.sqrt(0.3)
    tops = [ax.zz_dataLim.x1 for ax in axes[:3]]
    assert tops == pytest.approx([4 * 12, 4 * peak, (12**2 - 1) / 2], 0.01)


@pytest.mark.parametrize(
    ("model", "options", "scenario", "panels"),
    [
        (robpen.md_lasso, {}, "B-y", 2),
        (robpen.renyi, {"errors": "laplace"}, "B-y", 2),
        (robpen.dpd, {"alpha": 0, "errors": "t"}, "B", 2),
        (robpen.bregman, {}, "B", 2),
        (robpen.bregman, {"family": "binomial", "q": "exponential"}, "logit", 1),
        (robpen.log_dpd, {"family": "poisson"}, "poisson", 1),
        (robpen.dpd, {"family": "negative_binomial"}, "poisson-y", 2),
        (robpen.dpd, {"family": "gamma"}, "B", 2),
    ],
)
def test_every_loss_and_family_has_influence_plots(model, options, scenario, panels):
    data = sample(scenario, 200)
    if options.get("family") == "gamma":
        data["y"] = np.exp(data["y"] / 2)
    results = model("y ~ x1 + x2 + x4 + x7 + x11", data, penalty=None, **options).fit()
    axes = results.plot_influence().axes
    assert len(axes) == panels
    for ax in axes:
        (own,) = (curve for curve in ax.lines if curve.get_label().endswith("(this fit)"))
        assert np.isfinite(own.get_ydata()).all() and np.ptp(own.get_ydata()) > 0.1
    surfaces = results.plot_influence("surface").axes
    assert len({ax.get_title() for ax in surfaces}) == 2 * panels
    assert all(0 < ax.zz_dataLim.x1 < np.inf for ax in surfaces)


def test_alpha_plot_draws_the_table():
    results = robpen.dpd("y ~ .", sample("B-near"), alpha="auto").fit()
    coefs, errors = results.plot_alpha(standardize=False).axes
    table = results.alpha_table
    np.testing.assert_array_equal(line(coefs, "x7").get_ydata(), table["coef_x7"])
    np.testing.assert_array_equal(line(errors, "mean squared error").get_ydata(), table["mse"])
    assert line(errors, "chosen").get_xdata()[0] == results.alpha


def test_an_empty_support_plots():
    results = robpen.dpd("y ~ .", sample("noise-y"), alpha="auto").fit()
    assert results.support.empty
    assert results.plot_coefficients().axes[0].get_title() == "No column is selected"
    assert "No column is selected" in labels(results.plot_alpha().axes[0])
    assert sorted(points(results.plot_outlier_map().axes[0])[:, 0]) == list(range(100))
    assert line(results.plot_path().axes[0], "chosen").get_xdata()[0] == results.lam
    assert len(points(results.plot_diagnostics().axes[0])) == 100


@pytest.mark.parametrize("name", ["path", "criterion", "coefficients", "outlier_map"])
def test_a_plot_goes_into_the_given_axes(name):
    figure = pyplot.figure()
    ax = figure.subfigures(1, 2)[0].subplots()
    assert getattr(default(), f"plot_{name}")(ax=ax) is figure
    assert ax.lines and len(pyplot.get_fignums()) == 1


def tick_labels(figure):
    """The labels along each axis as drawn, having checked that no two overlap."""
    figure.draw_without_rendering()
    found = []
    for ax in [*figure.axes, *(side for main in figure.axes for side in main.child_axes)]:
        for along, axis in enumerate((ax.xaxis, ax.yaxis)):
            low, high = sorted(axis.get_view_interval())
            texts = axis.get_ticklabels(which="both")
            texts = [t for t in texts if t.get_text() and low <= t.get_position()[along] <= high]
            boxes = [text.get_window_extent() for text in texts]
            assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2)), texts
            found.append([text.get_text() for text in texts])
    return found


@cache
def with_long_names():
    data = sample("B-near", 300, 40).add_prefix("a rather long name for column ")
    y = data.pop("a rather long name for column y") / 1e3
    return robpen.DPD(y, data, alpha="auto", unpenalized=list(data)[10:]).fit()


@pytest.mark.parametrize(
    "name",
    ["coefficients", "path", "criterion", "outlier_map", "diagnostics", "influence", "alpha"],
)
def test_tick_labels_never_overlap(name):
    figure = getattr(with_long_names(), f"plot_{name}")()
    full = tick_labels(figure)
    assert len(full[0]) >= 3
    figure.set_layout_engine("none")
    figure.set_size_inches(figure.get_size_inches() / 3)
    assert all(tick_labels(figure)[:2])


def test_the_line_to_a_name_crosses_no_name():
    ax = with_long_names().plot_path().axes[0]
    left = min(box.x0 for box in labels(ax).values())
    assert all(text.arrow_patch.get_window_extent().x1 <= left + 1 for text in ax.texts)


def test_short_axes_get_only_as_many_coefficients_as_they_can_name():
    figure, ax = pyplot.subplots(figsize=(6, 2.5), layout="constrained")
    with_long_names().plot_coefficients(ax)
    count = len(line(ax, "estimate").get_xdata())
    assert 5 < count == len(tick_labels(figure)[1]) < 30
    assert f"the {count} largest of" in ax.get_title()
    assert len(tick_labels(with_long_names().plot_coefficients())[1]) == 30


def test_a_plot_that_cannot_exist_says_why_and_opens_no_figure():
    unpenalized = robpen.dpd("y ~ .", sample(), penalty=None).fit()
    for plot, reason in [
        (unpenalized.plot_path, "penalty=None"),
        (unpenalized.plot_criterion, "penalty=None"),
        (unpenalized.plot_alpha, 'alpha="auto"'),
        (robpen.dpd("y ~ .", sample()).fit(lam=0.2).plot_criterion, "one value of lam"),
        (lambda: unpenalized.plot_influence("surfaces"), "Did you mean 'surface'"),
    ]:
        with pytest.raises(ValueError, match=reason):
            plot()
    assert not pyplot.get_fignums()


def test_robpen_imports_without_matplotlib_and_a_plot_says_how_to_get_it():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import robpen; "
        "robpen.DPD([1, 3, 2, 5, 7], [1, 2, 3, 4, 5]).fit().plot_path()"
    )
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert re.search(r'ImportError: .*pip install "\.\[plot\]".*pip install matplotlib', stderr)


def binary():
    data = sample("B-clean", n=300)
    model = robpen.dpd("I(y > 0) ~ x1 + x2", data, family="binomial", alpha=0, penalty=None)
    return model.fit(), data.y > 0


def test_ratios_are_drawn_on_a_logarithmic_axis():
    results = binary()[0]
    ax = results.plot_coefficients(ratios=True).axes[0]
    estimates = next(line for line in ax.lines if line.get_label() == "estimate").get_xdata()
    np.testing.assert_allclose(estimates, results.ratios()["ratio"][1:])
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio")
    with pytest.raises(ValueError, match="log or logit link"):
        default().plot_coefficients(ratios=True)


def test_a_binary_response_has_calibration_plots():
    results, y = binary()
    order = np.argsort(results.fittedvalues.to_numpy()).reshape(10, 30)
    tenths = [each.to_numpy()[order].mean(axis=1) for each in (results.fittedvalues, y)]
    fitted, held_out = results.plot_diagnostics().axes[1], results.validate().plot().axes[0]
    np.testing.assert_allclose(fitted.lines[0].get_data(), tenths)
    np.testing.assert_allclose(held_out.lines[0].get_data(), tenths, atol=0.15)
    assert held_out.get_xlabel() == "Held-out probability"
