"""From stored scores to candidates, best first."""
