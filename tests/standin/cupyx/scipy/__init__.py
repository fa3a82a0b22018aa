"""The part of cupyx.scipy that oceanhalo uses."""
