"""Input checks. Whatever a user passes becomes one dtype and one layout here, and kernels trust it."""
