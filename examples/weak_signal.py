"""A gene with a weak effect is not selected. Is there evidence for it all the same?"""

import robpen

# x12 has the slope 0.2, and is correlated with the strong x11.
slopes = [1.5, 0.5, 0, 1, 0, 0, 1.5, 0, 0, 0, 1, 0.2]
data = robpen.datasets.simulate("B-y", coef=slopes, random_state=1).data
results = robpen.dpd("y ~ .", data).fit()
print("Selected:", ", ".join(results.support))

print("\nIntervals for columns named in advance, selected or not:")
print(results.debias(["x11", "x12", "x300"]).round(3))

print("\nP-values that allow for the search through all 500 columns:")
print(results.multi_split().nlargest(7, "frequency").round(4))
