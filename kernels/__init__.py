"""The Python source of the machine code. `toolchain` compiles it at build time, and it is never installed."""
