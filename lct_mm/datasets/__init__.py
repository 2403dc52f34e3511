"""Reading and checking users' data, and generating the demo's."""
