"""Matplotlib figures, which `crestline.plot` exports."""
