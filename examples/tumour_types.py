"""Three tumour types, 500 genes, and six samples whose labels were mixed up."""

import numpy as np

import robpen

data = robpen.datasets.simulate("B-clean", n=300, random_state=1).data
logits = 2 * data[["x1", "x4", "x7"]] + np.random.default_rng(1).gumbel(size=(300, 3))
data["y"] = logits.set_axis(["bone", "lymph", "nerve"], axis=1).idxmax(axis=1)
data.loc[(data.x1 - data.x7).nlargest(6).index, "y"] = "nerve"

results = robpen.dpd("y ~ .", data, family="multinomial").fit()
print(results.summary())
print(results.wrong_labels())
print(results.average().predict(data.head()).round(2))
