"""The demo's projects, and the scripts that play the model's part on them."""
