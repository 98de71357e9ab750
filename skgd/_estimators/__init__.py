"""The public entry points: arguments in, results out."""
