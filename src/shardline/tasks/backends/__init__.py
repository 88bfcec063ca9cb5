"""The operations of `tensor_ops`, in each framework."""
