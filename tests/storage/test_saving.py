"""A loaded model predicts, prints and tests as the original did."""

import datetime
import decimal
import io
import json
import pickle
import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
import patsy
import pytest
from cases import draw, frame
from numpy.testing import assert_allclose
from scipy import sparse

import robpen
from robpen.storage import archive


def table(n=280):
    rng, data = np.random.default_rng(0), frame(*draw(n=n))
    eta = data.y.copy()
    data = data.assign(g=rng.choice(list("abc"), n), unit=pd.Categorical(np.arange(n) % 70))
    return data.assign(
        y=eta + 10 * (data.index < 8),
        wave=np.arange(n) // 4,
        long=np.exp(eta),
        count=rng.poisson(np.exp(eta / 2 + 1)) * (rng.random(n) < 0.7),
        label=np.digitize(eta + rng.normal(size=n), [0, 2]),
        weight=rng.lognormal(size=n),
        gappy=data.x0.mask(rng.random(n) < 0.05),
    )


@dataclass(frozen=True)
class Halved(robpen.penalties.Penalty):
    share: float = 0.5

    def slope(self, size, lam):
        return np.full_like(size, self.share * lam)


RIGHT = "x0 + x1 + x2 + g"
FITS = {
    "default": (f"y ~ {RIGHT}", {}, {}),
    "sound rows": (f"long ~ {RIGHT}", {}, {}),
    "code": ("y ~ center(x0) + bs(x1, df=4) + np.abs(x2) + C(g, Sum)", {"penalty": None}, {}),
    "interactions": ("I(y + x0 * x1) ~ (x0 + x1 + g)**2", {"unpenalized": "x0"}, {}),
    "gaps and weights": ("y ~ gappy + x1 + x2", {"sampling_weights": "weight"}, {}),
    "spread": (f"y ~ {RIGHT}", {"spread": "x2", "errors": "laplace"}, {"cov_type": "HAC"}),
    "plug-in": (f"y ~ {RIGHT}", {"penalty": Halved(0.4)}, {"refit": False}),
    "zeros": (f"count ~ {RIGHT}", {"family": "poisson", "zero_inflation": True}, {}),
    "times": (f"long ~ {RIGHT}", {"family": "weibull", "status": np.arange(280) % 5 > 0}, {}),
    "classes": (f"label ~ {RIGHT}", {"family": "multinomial"}, {}),
    "large factors": ("y ~ x0 + x1 + unit + C(wave)", {"alpha": 0, "penalty": None}, {}),
}


def written(results, **options):
    file = io.BytesIO()
    results.save(file, **options)
    return file.getvalue()


def loaded(results, **options):
    return robpen.Results.load(io.BytesIO(written(results, **options)))


def answers(results, new):
    return [
        results.params,
        results.params_penalized,
        results.summary_frame(0.1),
        results.cov_params(),
        results.terms()[["statistic", "pvalue"]],
        results.t_test(np.ones(results.bse.size)).pvalue,
        results.get_prediction(new).summary_frame(),
        [results.llf, results.rsquared, results.nobs, results.df_resid, results.scale_bse],
    ]


@pytest.mark.parametrize("name", FITS)
def test_a_loaded_fit_answers_as_the_original(name):
    (formula, arguments, fitting), data = FITS[name], table()
    results = robpen.dpd(formula, data, **arguments).fit(**fitting)
    whole, bare = loaded(results), loaded(results, remove_data=True)
    for other in (whole, bare, pickle.loads(pickle.dumps(loaded(whole)))):
        for found, expected in zip(
            answers(other, data[:9]), answers(results, data[:9]), strict=True
        ):
            assert_allclose(found, expected, rtol=1e-7)
        assert str(other.summary()) == str(results.summary())
        assert str(other.summary(0.2, max_rows=2)) == str(results.summary(0.2, max_rows=2))
    assert_allclose(whole.resid, results.resid, atol=1e-6)
    assert whole.outliers.equals(results.outliers)
    assert_allclose(whole.compare(), results.compare(), rtol=1e-3, atol=1e-5)
    assert_allclose(whole.average().params, results.average().params)
    assert_allclose(whole.model.fit(**fitting).params, results.params)
    for work in (bare.predict, bare.average, bare.plot_path, bare.validate, lambda: bare.resid):
        with pytest.raises(ValueError, match="remove_data"):
            work()


def averages():
    data, (y, X) = table(), draw(n=50, p=120)
    for name in ("interactions", "times", "classes"):
        formula, arguments, _ = FITS[name]
        yield robpen.dpd(formula, data, **arguments).fit(), data[:9].assign(x1=np.nan)
    yield robpen.dpd("y ~ x0 + x1 + unit", data, unpenalized="unit").fit(), data[:9]
    yield robpen.DPD(y, X).fit(), X[:9] + 0.5
    yield robpen.DPD(y, sparse.csr_array(X)).fit(), sparse.csr_array(X[:9] + 0.5)


def test_an_average_is_saved_alone_or_with_its_fit():
    for results, new in averages():
        average = results.average()
        for other in (
            loaded(average, remove_data=True),
            loaded(results, remove_data=True).average(),
        ):
            assert str(other.summary()) == str(average.summary())
            assert other.discoveries().equals(average.discoveries())
            found, expected = (
                each.get_prediction(new).summary_frame() for each in (other, average)
            )
            assert_allclose(found, expected, rtol=1e-5)
        assert_allclose(loaded(average).predict(), average.predict(), rtol=1e-5)


def test_a_file_without_data_does_not_grow_with_the_rows():
    formula = "y ~ center(x0) + bs(x1, df=4) + g"
    fits = [robpen.dpd(formula, table(n)).fit() for n in (280, 28_000)]
    few, many = (len(written(each, remove_data=True)) for each in fits)
    assert many < 1.2 * few < 20_000
    before = str(fits[1].summary())
    fits[1].remove_data()
    assert len(pickle.dumps(fits[1])) < 20_000
    assert str(fits[1].summary()) == before


# On these collinear columns the chains settle for some seeds only. The size is the same.
@pytest.mark.filterwarnings("ignore:The average has not settled")
def test_the_ames_houses_need_under_200_kB(real_data):
    average = robpen.dpd("np.log(SalePrice) ~ .", real_data("ames.csv.gz")).fit().average()
    assert len(written(average, remove_data=True)) < 200_000


def test_a_function_of_the_users_is_taken_from_where_load_is_called():
    def squash(x):
        return np.tanh(x)

    results = robpen.dpd("y ~ squash(x0)", data := table()).fit()
    content = written(results)
    assert_allclose(robpen.Results.load(io.BytesIO(content)).predict(data), results.predict())
    elsewhere = robpen.Results.load(io.BytesIO(content), patsy.EvalEnvironment([]))
    assert str(elsewhere.summary()) == str(results.summary())
    with pytest.raises(ValueError, match="needs your 'squash'"):
        elsewhere.predict(data)


@pytest.mark.parametrize(
    "values",
    [
        pd.array([1, None, 2**60], "Int64"),
        pd.array(["a", None, "$"], "string"),
        pd.array([1.5, None, 2], "double[pyarrow]"),
        pd.cut([1, 2, 3], 2),
        pd.date_range("2020-03-28", periods=3, tz="Europe/Oslo"),
        pd.date_range("2020", periods=3),
        pd.period_range("2020", periods=3, freq="M"),
        pd.to_timedelta([1, 2, 3], "h"),
        [datetime.date(2020, 1, 1), decimal.Decimal("0.1"), b"\xff"],
        [(1, "a"), float("inf"), 2**70],
        np.array([1, 2, 2**63 + 1], np.uint64),
    ],
)
def test_columns_and_labels_of_any_dtype_come_back(values):
    column = pd.Series(values)
    data = pd.DataFrame({"a b": column, 7: [0.5, np.nan, 1]}).set_axis(pd.Index(column, name="k"))
    file = io.BytesIO()
    archive.write({"data": data}, file)
    pd.testing.assert_frame_equal(archive.read(file, {})["data"], data, check_freq=False)


def edited(content, change):
    """The archive with another document."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            cells = old.read(name)
            new.writestr(name, change(cells.decode()) if name == "robpen.json" else cells)
    return file.getvalue()


def test_a_damaged_or_newer_file_is_refused_with_its_cause():
    content = written(robpen.dpd("y ~ x0", table(), penalty=Halved()).fit())
    middle = len(content) // 2
    files = {
        "is empty": b"",
        "no file that robpen saved": b"x,y\n1,2\n",
        "damaged.*zip": content[:middle],
        "is damaged": content[:middle] + bytes(20) + content[middle + 20 :],
        "damaged.*'estimates'": edited(content, lambda text: text.replace("estimates", "other")),
        "format 4.*newer robpen": edited(content, lambda _: json.dumps({"format": 4})),
        "your class Gone": edited(
            content, lambda text: text.replace('"name": "Halved"', '"name": "Gone"')
        ),
        "damaged.*pickle data was truncated": pickle.dumps(list(range(999)))[:500],
    }
    for message, file in files.items():
        with pytest.raises(ValueError, match=message):
            robpen.Results.load(io.BytesIO(file))
