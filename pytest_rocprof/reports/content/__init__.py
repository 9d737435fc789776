"""What the reports show, apart from any format, so that they all say the same thing in the same words."""
