"""Operations, one a file: a public function and its plain PyTorch reference. Tuned versions are in `cpu`."""
