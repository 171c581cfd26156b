"""`World`: its columns and joints, the checks on its calls, and saving it and taking snapshots."""
