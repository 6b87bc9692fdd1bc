"""Files, one format a module. `formats` picks among them."""
