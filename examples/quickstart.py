"""Five of 500 columns matter, and a tenth of the responses are wrong. One line finds both."""

import robpen

data = robpen.datasets.simulate("B-y", random_state=0).data
print(robpen.dpd("y ~ .", data).fit().summary())
