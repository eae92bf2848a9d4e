"""Simulated studies, drives and sites."""
