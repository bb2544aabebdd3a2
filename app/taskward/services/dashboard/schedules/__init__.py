"""What the pages of schedules show, and what their forms do."""
