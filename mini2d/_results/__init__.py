"""What calls return. Users own these arrays, and no later call overwrites them."""
