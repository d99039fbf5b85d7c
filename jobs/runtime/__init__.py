"""What runs the stages: their plan, their context, and the runner."""
