"""Cluster map points on both sides of the 180th meridian, and leave sparse ones as noise."""

import numpy as np

import crestline

generator = np.random.default_rng(0)
harbors = [(-16.8, 179.98), (-17.4, 179.1), (-16.3, -179.3)]  # Latitude and longitude.
clustered = np.repeat(harbors, [900, 600, 400], axis=0) + generator.normal(0, 0.06, (1900, 2))
background = generator.uniform((-17.9, 178.6), (-15.9, 181.2), (250, 2))
degrees = np.vstack([clustered, background])
degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180

model = crestline.AutoPeaks(metric="geographic", noise=True, min_cluster_size=200).fit(degrees)
print(f"{model.n_clusters_} clusters; {(model.labels_ == -1).sum()} points are noise")
for label, (latitude, longitude) in enumerate(model.cluster_centers_):
    print(f"  {(model.labels_ == label).sum():4} points near {latitude:.2f}, {longitude:.2f}")

crestline.plot.clusters(model).figure.savefig("map.png", dpi=150)
print("Wrote map.png")
