"""What a receiver of notifications is told, and when."""
