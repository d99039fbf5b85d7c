"""The steps of the trials and blups stages."""
