"""The screens. Only this package imports textual, plotext and rich."""
