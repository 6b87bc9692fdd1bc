"""What training needs of Lightning, whatever the model."""
