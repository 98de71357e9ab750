"""One loop, and the kinds of step that it can take."""
