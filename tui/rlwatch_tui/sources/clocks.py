"""Our own clock, and every allowance that is made for the clocks of logs and file systems."""

import time

# File times are coarse, and may come from another machine than ours or the log's.
CLOCK_SLACK_SECONDS = 5
# A log's last lines and a last checkpoint are written in either order, within this long.
ENDING_SLACK_SECONDS = 30
# A file can be written this long after its last timed row, as by an evaluation or a late flush.
LONGEST_WRITE_LAG_SECONDS = 300
# Files of one run whose times differ by more than this were not merely copied one after another.
LONGEST_COPY_SECONDS = 600
# A file server's clock can be this far from ours.
LARGEST_CLOCK_ERROR_SECONDS = 900
# Data that is dated this far back is history, whatever the clocks' error.
SURELY_OLD_SECONDS = 3600
# A time of day that names no zone can be this far off.
WIDEST_ZONE_SECONDS = 15 * 3600

# A log that appeared or was rewritten less than this long ago may be a copy under way.
YOUNG_LOG_SECONDS = 60
# A small copy is complete within this long.
INSTANT_COPY_SECONDS = 0.3
# Checkpoints closer in time than this were copied, not saved.
LEAST_SAVE_GAP_SECONDS = 1.0
# A job's last output and its tracker's last records can come this long after its end.
LAST_OUTPUT_SECONDS = 0.5

_EPOCH_OFFSET = time.time() - time.monotonic()


def steady_time() -> float:
    """Seconds since the epoch, by a clock that does not jump when the system's is set."""
    return time.monotonic() + _EPOCH_OFFSET
