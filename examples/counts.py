"""Doctor visits in the RAND health insurance experiment: counts that are not Poisson."""

from statsmodels.datasets import randhie

import robpen

people = randhie.load_pandas().data.sample(4000, random_state=0)

# These counts are far too dispersed to be Poisson. The selection and the errors allow for that.
# The coinsurance rate is the treatment, so it stays in whatever the selection says.
results = robpen.dpd("mdvis ~ .", people, family="poisson", unpenalized="lncoins").fit()
print(results.summary())
print("\nRate ratios:")
print(results.ratios().round(3))
