"""Wire scenarios: planning them, playing them against a live target, and judging results."""
