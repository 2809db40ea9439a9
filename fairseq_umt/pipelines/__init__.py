"""The multi-stage commands `run`, `smt`, `adapt` and `demo`, and the stage runner they share."""
