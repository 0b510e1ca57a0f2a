"""gRPC between services: every call is authenticated, validated and traced, and fails as a `Refusal`."""

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
ERROR_TRAILER = "tallyworks-error-bin"
SIZE_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
]
