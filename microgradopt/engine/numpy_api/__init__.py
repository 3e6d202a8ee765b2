"""NumPy's functions for Tensors. Each file ends with a table of them, which `dispatch` joins."""
