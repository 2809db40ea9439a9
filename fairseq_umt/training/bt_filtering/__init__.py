"""Scores back-translated pairs during training, and weights them by their scores."""
