"""The broker's side of where projects live: mounted folders, and runners."""
