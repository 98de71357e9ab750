"""Sources of rows, behind one interface: map over blocks of rows and add."""
