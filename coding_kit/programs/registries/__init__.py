"""The owner's registry settings, as commands get them: without logins, which the relay adds."""
