"""Recording a function as a straight line of ops, for `vmap` and for the compiler."""
