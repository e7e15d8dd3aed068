"""A terminal monitor for reinforcement-learning fine-tuning of language models."""

__version__ = "0.1.0"
