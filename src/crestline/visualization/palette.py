"""The cluster colors of the figures and the report."""

# Thirty colors that are visible on white and on near-black. After the first six, each maximizes
# its minimum Oklab distance to the earlier ones, under normal vision and the three dichromacies.
PALETTE = (
    *("#2b72c4", "#f0a020", "#109c78", "#d2491c", "#6cc0f4", "#d078b0"),
    *("#902070", "#9078f8", "#90e890", "#5838b0", "#90b088", "#a81800"),
    *("#e8d050", "#f87008", "#b83868", "#9070a0", "#00e8f8", "#d8a0c0"),
    *("#00a0d0", "#784838", "#307060", "#70c860", "#a07050", "#508000"),
    *("#685890", "#c088f8", "#a048b0", "#80a000", "#a0d0a8", "#d07070"),
)

NOISE_COLOR = "#8a8f9873"  # Translucent, so that it suits a light or a dark background.
GUIDE_COLOR = "#7d838e"  # For curves and lines that belong to no cluster.


def get_cluster_color(label: int) -> str:
    """Return the color of a cluster, or of noise if `label` is negative."""
    return NOISE_COLOR if label < 0 else PALETTE[label % len(PALETTE)]
