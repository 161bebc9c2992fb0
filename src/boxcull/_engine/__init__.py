"""The way to the machine code: loading it, the records that it takes, threads, and its errors in words."""
