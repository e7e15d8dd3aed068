"""The recorded runs that `rlwatch demo` replays."""
