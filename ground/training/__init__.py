"""The work behind the train, compare, evaluate, export and predict commands, with a subpackage per model family.

Each subpackage has the modules `training`, `evaluation` (evaluate and export) and `prediction`.
They import `models.train`, and so torch, only inside the functions that need it.
"""
