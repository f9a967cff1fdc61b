"""The results file and the table printed from it."""
