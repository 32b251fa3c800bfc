"""A module for each stage, in the order of `cbir.options.STAGES`.

Each has a function of its own name, which takes the `Build`, runs its tasks and sets its roles.
"""
