"""What people set for the agents. It is kept here, where no agent can write."""
