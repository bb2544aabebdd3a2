"""The only SQL, in SQLAlchemy Core. Rows become frozen values at its edge."""
