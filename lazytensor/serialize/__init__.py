"""Programs as data: `.lt` files and pickles."""
