#!/bin/sh
# Runs as the belt's own user, so that the service can read whatever the command writes.
exec sudo -u somasound /opt/somasound/current/bin/somasound "$@"
