"""The maths of denoising diffusion, and the data that training and sampling share."""
