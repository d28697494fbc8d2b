"""The Python call: a kernel against a traced reference. Only `opjudge.check` and its kin import this."""
