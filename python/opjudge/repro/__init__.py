"""Turns a finding on a framework into a script that needs only that framework, and a bug report."""
