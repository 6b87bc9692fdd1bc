"""Guided upsampling: CU-Net, its training recipe, the classical baselines and the shipped weights."""
