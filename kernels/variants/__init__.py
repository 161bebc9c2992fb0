"""The kinds of suppression that need all of a box's neighbours."""
