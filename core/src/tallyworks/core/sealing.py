"""Envelope encryption for stored secrets."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap

from tallyworks.core.errors import Refusal
from tallyworks.core.settings import Settings
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_KEY, Sealed

NONCE_BYTES = 12


class Vault:
    """Seals a secret for one URL. It opens for that URL alone, so it cannot be redirected."""

    def __init__(self, settings: Settings) -> None:
        self._master_keys = [
            HKDF(SHA256(), 32, None, b"tallyworks master key").derive(secret.get_secret_value().encode())
            for secret in (settings.master_key, settings.previous_master_key)
            if secret
        ]

    def seal(self, secret: str, url: str) -> Sealed:
        key = AESGCM.generate_key(256)
        nonce = os.urandom(NONCE_BYTES)
        ciphertext = nonce + AESGCM(key).encrypt(nonce, secret.encode(), url.encode())
        return Sealed(wrapped_key=aes_key_wrap(self._master_keys[0], key), ciphertext=ciphertext)

    def open(self, sealed: Sealed, url: str) -> str:
        nonce, ciphertext = sealed.ciphertext[:NONCE_BYTES], sealed.ciphertext[NONCE_BYTES:]
        try:
            return AESGCM(self._unwrap(sealed)).decrypt(nonce, ciphertext, url.encode()).decode()
        except InvalidTag:
            raise Refusal(ERROR_CODE_NO_KEY, "The key was saved for another URL. Save it again.") from None

    def rewrap(self, sealed: Sealed) -> Sealed:
        """Moves a secret under the current master key without opening it."""
        wrapped_key = aes_key_wrap(self._master_keys[0], self._unwrap(sealed))
        return Sealed(wrapped_key=wrapped_key, ciphertext=sealed.ciphertext)

    def _unwrap(self, sealed: Sealed) -> bytes:
        for master_key in self._master_keys:
            try:
                return aes_key_unwrap(master_key, sealed.wrapped_key)
            except InvalidUnwrap:
                continue
        raise Refusal(
            ERROR_CODE_NO_KEY,
            "The key was sealed with another master key. "
            "Set TALLYWORKS_PREVIOUS_MASTER_KEY to that one, or save the key again.",
        )
