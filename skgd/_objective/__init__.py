"""The cost J: losses, penalties and the coordinates in which they are measured."""
