"""The models at work: whose turn it is, and the workers that take the turns, here or on a Dask cluster."""
