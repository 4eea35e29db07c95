"""The engines that find corrections."""
