"""The manual as a site, and its pictures."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
