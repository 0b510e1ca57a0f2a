"""What every service needs, written once. No domain rules live here."""

import os

# Read when grpc is first imported. With fork support on, starting a child process fails at random.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
