"""Which Devices are trusted, and with what. Every process that shares the state agrees."""
