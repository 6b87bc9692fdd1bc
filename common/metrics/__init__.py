"""How close predicted colors are to the true ones. The formulas are plain NumPy, on (N, 3) colors in [0, 1]."""
