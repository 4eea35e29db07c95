"""Reading the history of the files, and applying parts of it again or in reverse."""
