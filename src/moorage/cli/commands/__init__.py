"""One module for each family of commands. `cli.main` loads a module only when it is used."""
