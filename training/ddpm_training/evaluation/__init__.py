"""How good a model is, measured against real pictures."""
