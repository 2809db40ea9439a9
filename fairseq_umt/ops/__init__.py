"""The native boundary. Each op has argument checks, a kernel and a PyTorch reference."""
