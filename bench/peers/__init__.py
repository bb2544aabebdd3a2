"""What users would pick instead. These modules run in an environment of their own, `.venv` here."""
