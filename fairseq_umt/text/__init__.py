"""Raw text: readers, normalization, word splitting, alignment and BLEU statistics."""
