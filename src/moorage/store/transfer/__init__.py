"""Moving a workspace as a stream of members: into an archive, out of one, or into a fork."""
