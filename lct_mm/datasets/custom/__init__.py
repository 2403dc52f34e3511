"""A user's own dataset, read as its labelling tool left it and never changed."""
