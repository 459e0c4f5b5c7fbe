"""Segment a table with categories and missing values, describe the segments, and save the model."""

import numpy as np
import pyarrow as pa
from sklearn.pipeline import make_pipeline

import crestline

generator = np.random.default_rng(0)
segment = generator.choice(3, 1500, p=[0.5, 0.3, 0.2])
age = generator.normal(np.array([27, 44, 66])[segment], 5).round()
customers = pa.table(  # A pandas or Polars frame works too.
    {
        "age": pa.array(age, mask=generator.random(1500) < 0.05),
        "spend": generator.lognormal(np.array([4.5, 7, 5.5])[segment], 0.3).round(2),
        "plan": np.array(["Basic", "Family", "Plus"])[segment],
    }
)

pipeline = make_pipeline(crestline.TableEncoder(), crestline.AutoPeaks()).fit(customers)
print(f"{pipeline[-1].n_clusters_} segments")
for profile in crestline.describe_clusters(pipeline, customers).to_pylist():
    print(f"  {profile['size']:4} customers: {profile['description']}")

crestline.save(pipeline, "segments.crestline")
new_customer = pa.table({"plan": ["Family"], "age": [41], "spend": [1250.0]})
print("The new customer's segment:", crestline.load("segments.crestline").predict(new_customer)[0])
print("Wrote segments.crestline")
