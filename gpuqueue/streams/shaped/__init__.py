"""Streams with a shape: grids, xarray objects and arrays that broadcast."""
