"""`World`, its columns, and saving and loading it."""
