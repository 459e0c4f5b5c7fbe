"""The search backend on PyTorch. Importing its modules requires the `gpu` extra."""
