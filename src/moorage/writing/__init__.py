"""Writing checks: prose is projected out of markup, corrected, and mapped back as safe edits."""
