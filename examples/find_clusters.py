"""Find clusters of awkward shapes with nothing to tune, and draw them."""

import numpy as np
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import crestline

moons, moon = make_moons(1500, noise=0.06, random_state=0)
rings, ring = make_circles(1500, noise=0.04, factor=0.5, random_state=0)
X = np.vstack([moons, rings + np.array([3.8, 0.25])])
truth = np.append(moon, ring + 2)

model = crestline.AutoPeaks().fit(X)
score = adjusted_rand_score(truth, model.labels_)
print(f"{model.n_clusters_} clusters; adjusted Rand index {score:.2f}")

# Another count comes from the same tree, with no new search.
print("Sizes with two clusters:", np.bincount(model.recut(n_clusters=2).labels_))

crestline.plot.overview(model, columns=["x", "y"]).savefig("shapes.png", dpi=150)
print("Wrote shapes.png")
