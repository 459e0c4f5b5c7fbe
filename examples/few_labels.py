"""Label 30 handwritten digits, chosen by Crestline, and let it name all 1,797."""

import numpy as np
from sklearn.datasets import load_digits

import crestline

X, digit = load_digits(return_X_y=True)

suggested = crestline.suggest(X, 30)
y = np.full(len(X), -1)
y[suggested] = digit[suggested]  # In real use, this is where someone looks at those rows.

model = crestline.SeededPeaks().fit(X, y)
accuracy = (model.transduction_ == digit)[y == -1].mean()
print(f"{accuracy:.1%} of the other rows are right")

# The 64 columns are projected onto two, and the axes say so.
crestline.report(model, "digits.html", table={"true digit": digit}, title="Digits")
print("Wrote digits.html")
