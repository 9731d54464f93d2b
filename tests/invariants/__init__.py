"""The engine's invariants, checked over random histories of a small cluster.

`features` says what can happen, `world` makes it happen through an unreliable `server`, and `checks` judges.
"""
