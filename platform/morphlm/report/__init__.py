"""Reading an output folder, and presenting it: the results file, the table and the report."""
