"""The Transformer, its config and KV cache, and CUDA graph capture. Independent of fairseq."""
