"""Training, from files to a bundle.

`run` reads the files, and `pipeline` then calls the folders `prepare`, `fit`, `evaluate` and
`write` in turn. `gate` wraps the pipeline to judge its result, and `retraining` feeds it from live
state.
"""
