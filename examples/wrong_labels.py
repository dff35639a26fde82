"""Some of the clearest cases carry the wrong diagnosis. Find the markers, and those cases."""

import pandas as pd

import robpen

sample = robpen.datasets.simulate("logit-flip", random_state=0)
data = sample.data

robust = robpen.dpd("y ~ .", data, family="binomial").fit()
plain = robpen.dpd("y ~ .", data, family="binomial", alpha=0).fit()
truth = pd.Series([sample.intercept, *sample.coef], robust.params.index)
slopes = pd.DataFrame({"truth": truth, "robust": robust.params, "likelihood": plain.params})
print(slopes[slopes.any(axis=1)].round(2))

print()
print(pd.crosstab(sample.outliers, robust.outliers, rownames=["flipped"], colnames=["flagged"]))
