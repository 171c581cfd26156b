"""numba's compiler without the work that kernels do not need, which is about two thirds of it.

It is made of subclasses that only mini2d's own functions pass through, so a user's code compiles as ever.
"""
