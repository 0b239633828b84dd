"""The backend for NVIDIA GPUs. Only `card` imports CuPy, and only when a card is opened."""
