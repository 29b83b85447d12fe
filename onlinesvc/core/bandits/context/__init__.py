"""`auto` with features. Read `inputs`, then `models`, then `policy`."""
