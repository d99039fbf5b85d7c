"""Field trials: traits, designs, the genetic models, curation and clone values."""
