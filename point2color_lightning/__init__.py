"""Unguided colorization of airborne LiDAR: Point2color."""
