"""Thin adapters to optional packages, each in a module of its name."""
