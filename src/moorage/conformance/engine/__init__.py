"""Cases, their run against a subject, and the proof that they catch faults."""
