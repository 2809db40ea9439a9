"""Transfer from a parent model, with embeddings from aligned subwords (Xu and Hong 2022)."""
