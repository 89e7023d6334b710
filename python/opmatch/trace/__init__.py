"""Running a PyTorch function, and writing down what it does as a definition."""
