"""What has an outside effect is proposed, decided by the policy or a person, and only then done."""
