"""wcell, the command line. It is a program, and none of its names is public."""
