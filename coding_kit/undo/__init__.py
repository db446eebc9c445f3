"""Taking changes back, and their net effect for the owner's review."""
