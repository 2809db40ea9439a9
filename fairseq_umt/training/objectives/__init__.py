"""An objective converts clean sentences into a criterion's input, and never calls backward."""
