"""Hot spots: compact places on the globe that are much denser than their own surroundings."""
