"""The runners, which make a team member of any command. They reach the server only as a client does."""
