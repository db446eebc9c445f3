"""What a move does to imports: naming those that it breaks, and mending them."""
