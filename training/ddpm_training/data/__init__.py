"""From what a user points at to batches of pixels."""
