"""Special symbols, in fairseq's order. The mask is the last subword of every vocabulary."""

BOS, PAD, EOS, UNK = range(4)
SPECIAL_SUBWORDS = ("<s>", "<pad>", "</s>", "<unk>")
MASK_SUBWORD = "<mask>"
