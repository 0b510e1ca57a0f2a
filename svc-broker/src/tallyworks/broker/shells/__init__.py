"""What containers and pods share: all that they can be asked is to start a shell."""
