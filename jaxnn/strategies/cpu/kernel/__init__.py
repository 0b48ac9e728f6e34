"""The generator of the `native` strategy's kernel: from traced JAX functions to LLVM's IR and machine code."""
