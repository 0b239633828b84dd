"""The backend for a Dask cluster: the workers hold rows and gradient, the client solves blocks."""
