"""The web pages for people: rendered on the server, from the same services as the API."""
