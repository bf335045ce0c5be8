"""Python to graph: a walker of syntax trees, whose journal gives carries, merges, guards and effects."""
