"""What every stage works with: a kernel's types and values, the table of rules, and refusals."""
