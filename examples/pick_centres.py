"""The classic method: look at the decision graph, then take its top right corner."""

from matplotlib import pyplot
from sklearn.datasets import make_blobs

import crestline

means = [(0, 0), (5, 0), (12, 2), (3, 8), (10, 9)]
X, _ = make_blobs([900, 700, 600, 500, 300], centers=means, random_state=0)

model = crestline.DensityPeaks().fit(X)
recut_model = model.recut(min_density=10, min_delta=2.5)
print(f"{recut_model.n_clusters_} centres, at the rows {recut_model.center_indices_}")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
crestline.plot.decision_graph(recut_model, ax=left)
crestline.plot.clusters(recut_model, halo=True, columns=["x", "y"], ax=right)
figure.savefig("centres.pdf", dpi=300)

# In the report the two thresholds can be dragged, and the centres clicked.
crestline.report(recut_model, "centres.html", columns=["x", "y"])
print("Wrote centres.pdf and centres.html")
