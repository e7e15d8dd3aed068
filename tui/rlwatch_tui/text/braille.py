"""Where Unicode puts the dots of a braille character."""

BLANK = 0x2800
# Each dot's bit, by row from the bottom, and then by column.
DOT_BITS = ((0x40, 0x80), (0x04, 0x20), (0x02, 0x10), (0x01, 0x08))
