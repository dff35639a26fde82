"""A third of the values lie below the detection limit, and a few samples are contaminated."""

import pandas as pd

import robpen

sample = robpen.datasets.simulate("B-y", n=250, random_state=1)
limit = sample.data.y.quantile(1 / 3)
data = sample.data.assign(y=sample.y.clip(limit), below=sample.y < limit)

censored = robpen.dpd("y ~ .", data, left_censored="below").fit()
print(censored.summary())

naive = robpen.dpd("y ~ . - below", data).fit()
truth = pd.Series([sample.intercept, *sample.coef], censored.params.index)
slopes = pd.DataFrame({"truth": truth, "censored": censored.params, "limit as value": naive.params})
print(slopes[slopes.any(axis=1)].round(2))
