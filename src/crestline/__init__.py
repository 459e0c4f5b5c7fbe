"""Find clusters of any shape without being told how many."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crestline import plot, tl
    from crestline.description.describe import describe_clusters
    from crestline.estimators.auto_peaks import AutoPeaks
    from crestline.estimators.density_peaks import DensityPeaks
    from crestline.estimators.direction_centrality import DirectionCentrality
    from crestline.estimators.hotspots import find_hotspots
    from crestline.estimators.seeded_peaks import SeededPeaks
    from crestline.estimators.suggestions import suggest
    from crestline.methods.hotspots.driver import Hotspots
    from crestline.persistence.storage import load, save
    from crestline.preprocessing.table_encoder import TableEncoder
    from crestline.preprocessing.text_embedder import TextEmbedder
    from crestline.visualization.report.page import report
    from crestline.visualization.report.widget import explore

__version__ = "0.2.0"

__all__ = [
    "AutoPeaks",
    "DensityPeaks",
    "DirectionCentrality",
    "Hotspots",
    "SeededPeaks",
    "TableEncoder",
    "TextEmbedder",
    "describe_clusters",
    "explore",
    "find_hotspots",
    "load",
    "plot",
    "report",
    "save",
    "suggest",
    "tl",
]

# Names load on first use, so that `import crestline` and `crestline --help` stay quick.
_MODULES = {
    "Hotspots": "methods.hotspots.driver",
    "TableEncoder": "preprocessing.table_encoder",
    "TextEmbedder": "preprocessing.text_embedder",
    "describe_clusters": "description.describe",
    "find_hotspots": "estimators.hotspots",
    "AutoPeaks": "estimators.auto_peaks",
    "DensityPeaks": "estimators.density_peaks",
    "DirectionCentrality": "estimators.direction_centrality",
    "SeededPeaks": "estimators.seeded_peaks",
    "explore": "visualization.report.widget",
    "load": "persistence.storage",
    "report": "visualization.report.page",
    "save": "persistence.storage",
    "suggest": "estimators.suggestions",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"crestline.{_MODULES[name]}"), name)
    if name in __all__:
        return import_module(f"crestline.{name}")
    raise AttributeError(f"module 'crestline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
