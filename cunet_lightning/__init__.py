"""Guided upsampling: CU-Net, its training recipe, the classical baseline and the shipped weights."""
