"""Setting up schedules, and firing their slots."""
