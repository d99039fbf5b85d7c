"""What several stages share, and the parts of the longer stages."""
