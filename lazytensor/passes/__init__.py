"""Graph -> Graph rewrites that keep every value. They run after differentiation, which follows identity."""
