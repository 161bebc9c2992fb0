"""Box formats, coders and overlaps."""
