"""Tables: checking them, their sample spaces, their scaling, and their labels."""
