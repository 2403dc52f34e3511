"""Loading a trained model, running it on images, and drawing the results."""
