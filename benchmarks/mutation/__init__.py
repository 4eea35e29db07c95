"""The conformance kit against faults that nobody chose."""
