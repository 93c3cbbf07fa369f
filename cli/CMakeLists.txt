# The pinfeed command.
