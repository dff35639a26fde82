"""Which of 500 genes go with survival, when one clinic recorded days instead of years?"""

import numpy as np

import robpen

rng = np.random.default_rng(1)
data = robpen.datasets.simulate("B-clean", n=250, random_state=1).data.drop(columns="y")
life, end = np.exp(data.x1 - 0.5 * data.x4) * rng.weibull(2, 250), rng.uniform(0, 6, 250)
data = data.assign(years=np.minimum(life, end), died=life <= end)
data.loc[:19, "years"] *= 365

results = robpen.dpd("years ~ .", data, family="weibull", status="died").fit()
print(results.summary())
print(results.ratios().round(2))
print(results.predict(data.tail(3), which="survival", times=[1, 2, 5]).round(2))
