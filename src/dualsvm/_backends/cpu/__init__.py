"""The backend for this machine's cores."""
