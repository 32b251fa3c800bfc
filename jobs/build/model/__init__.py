"""The tasks of the train stage: `sampling` descriptors, then learning `words` and `vectors`.

Or the model is copied `from_workspace`.
"""
