"""Colorizing files: one, or a whole survey's folder."""
