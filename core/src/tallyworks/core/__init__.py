"""What every service needs, written once. No domain rules live here."""
