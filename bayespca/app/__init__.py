"""The whole job, from Python or the command line: running, inspecting and explaining."""
