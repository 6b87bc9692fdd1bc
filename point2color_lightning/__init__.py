"""Unguided colorization of airborne LiDAR. It holds no model yet."""
