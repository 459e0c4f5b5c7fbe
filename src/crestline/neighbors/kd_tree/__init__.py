"""The kd-tree index, for points with few columns."""
