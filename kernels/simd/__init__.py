"""The vector layer, and the other steps that are written in LLVM's own terms."""
