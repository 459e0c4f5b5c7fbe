"""Matplotlib figures of a fitted model, or of a Pipeline that ends in one.

Each function but `overview` draws on `ax`, or on new axes, and returns them. They follow the
current style, so ``matplotlib.style.context`` and ``rcParams`` work as usual.
"""

from crestline.visualization.figures.auto_peaks import tree
from crestline.visualization.figures.clusters import clusters, sizes
from crestline.visualization.figures.density_peaks import containment, decision_graph, gamma
from crestline.visualization.figures.direction_centrality import ratio_curve
from crestline.visualization.figures.heatmap import heatmap
from crestline.visualization.figures.hotspots import hotspots
from crestline.visualization.figures.overview import overview
from crestline.visualization.figures.seeded_peaks import confidence

__all__ = [
    "clusters",
    "confidence",
    "containment",
    "decision_graph",
    "gamma",
    "heatmap",
    "hotspots",
    "overview",
    "ratio_curve",
    "sizes",
    "tree",
]
