"""What every contender carries, so that none has less to store than another."""

SUBJECT = "Fix the failing test"
INPUT = {"repository": "shop", "test": "test_cart"}
OUTPUT = {"summary": "The cart now rounds once, at the end.", "filesChanged": 2}
BATCH = 100
