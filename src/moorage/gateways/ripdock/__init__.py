"""The RipDock Runtime: paired Devices chat with the agent of one workspace."""
