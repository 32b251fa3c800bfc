"""The tasks of the graph stage: `retrieving`, `verifying` and `joining` edges."""
