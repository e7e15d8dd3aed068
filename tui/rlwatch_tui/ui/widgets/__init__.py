"""Widgets take a frozen value and draw it. They open no file and judge nothing."""
