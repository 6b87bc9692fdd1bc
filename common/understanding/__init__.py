"""Work out, from a pair of clouds, the grid that a guide was made on and what its colors are."""
