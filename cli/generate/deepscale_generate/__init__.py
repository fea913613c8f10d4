"""`deepscale generate`, which answers a prompt through transformers."""
