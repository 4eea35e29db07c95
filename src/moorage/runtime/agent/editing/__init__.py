"""The sandbox's `edit_file` and `apply_patch`, which change exact text or say why not."""
