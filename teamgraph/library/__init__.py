"""Teams without code: team files, templates and suggestions."""
