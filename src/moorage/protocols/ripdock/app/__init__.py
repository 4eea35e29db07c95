"""The App: pairing with a Runtime, and chatting with its agents."""
