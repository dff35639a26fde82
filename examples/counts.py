"""Doctor visits in the RAND health insurance experiment: choosing a family for counts."""

from statsmodels.datasets import randhie

import robpen

people = randhie.load_pandas().data.sample(4000, random_state=0)

# The summary opens by saying that these counts are too dispersed to be Poisson.
print(robpen.dpd("mdvis ~ .", people, family="poisson").fit().summary())

# The coinsurance rate is the treatment, so it stays in whatever the selection says.
results = robpen.dpd("mdvis ~ .", people, family="negative_binomial", unpenalized="lncoins").fit()
print(results.summary())
print("\nRate ratios:")
print(results.ratios().round(3))
