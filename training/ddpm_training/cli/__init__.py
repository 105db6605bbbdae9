"""The commands that need PyTorch: each parses options and prints."""
