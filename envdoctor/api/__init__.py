"""Wires the stages together: target, probes, snapshot, rules, report."""
