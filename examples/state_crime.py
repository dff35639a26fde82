"""Does one row decide the conclusion? Murder rates of the US states and the capital in 2009."""

from statsmodels.datasets import statecrime
from statsmodels.iolib.summary2 import summary_col

import robpen

states = statecrime.load_pandas().data
formula = "murder ~ . - violent"

robust = robpen.dpd(formula, states).fit()
print(robust.summary())

# Which rows stand out, and why?
rows = robust.get_influence().summary_frame()
print(rows.loc[rows["class"] != "regular", ["std_resid", "weight", "distance", "class"]].round(2))

# At alpha = 0 the same model is least squares, which those rows pull on.
plain = robpen.dpd(formula, states, alpha=0).fit()
print(summary_col([plain.selected, robust.selected], model_names=["least squares", "robust"]))

robust.plot_outlier_map().savefig("state_crime.png")
print("The outlier map is in state_crime.png.")
