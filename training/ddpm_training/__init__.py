"""Training, importing and evaluating diffusion models in PyTorch."""
