"""`view_page`: the owner's browser, what a page may reach, and what it shows."""
