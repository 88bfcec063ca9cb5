"""Arrays of any number of dimensions: NetCDF, HDF5, npy and npz."""
