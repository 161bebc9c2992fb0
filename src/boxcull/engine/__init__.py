"""The only place where kernels are put in sequence. It trusts its callers to have passed the input gate."""
