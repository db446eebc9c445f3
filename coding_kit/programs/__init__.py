"""Finding a program, and the variables and registry settings that it gets."""
