"""What a runner signs to ask for a permit."""


def statement(key_id: str, project_id: str, signed_at: int, nonce: str) -> bytes:
    """`signed_at` is in seconds since 1970."""
    return f"tallyworks runner permit\n{key_id}\n{project_id}\n{signed_at}\n{nonce}".encode()
