"""Tests of what users touch: the command, config, baselines, reports, integrations and docs."""
