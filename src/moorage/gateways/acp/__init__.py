"""The Agent Client Protocol, through which editors such as Zed work with an agent."""
