"""Association scans over a panel or over windows of donor dosage."""
