"""The same rows as a log of any format, including those that do not grow at their end."""

import json

from tests.support.logs import WRITERS, Trackio, tracked
from tests.support.runs import state_text

# The formats whose rows have columns of any kind, text included.
TABLES = ("jsonl", "csv", "json", "wandb", "trackio", "inbox")
FORMATS = tuple(dict.fromkeys((*WRITERS, *TABLES, "state")))
_NAMES = {"events": "events.out.tfevents.1", "state": "trainer_state.json", "trackio": "project.db"}


class Inbox:
    """Writes one run's pieces as trackio does on a network disk."""

    def __init__(self, home, name="mine", writer="0123456789abcdef", **config):
        self.folder = home / "inbox" / writer
        self.records = []
        self._name = name
        self._config = config
        self._pieces = 0

    def log(self, rows):
        records = []
        for row in rows:
            calls = len(self.records) + len(records)
            records.append(
                {
                    "v": 1,
                    "kind": "metric",
                    "project": "project",
                    "run": self._name,
                    "run_id": self._name,
                    "metrics": tracked(row),
                    "step": calls,
                    "timestamp": f"2026-01-01T08:00:{self._pieces:02}+00:00",
                    "config": None if calls else self._config,
                }
            )
        self.records += records
        self.folder.mkdir(parents=True, exist_ok=True)
        lines = "".join(json.dumps(record) + "\n" for record in records)
        (self.folder / f"{self._pieces:08}.jsonl").write_text(lines)
        self._pieces += 1

    def move_to(self, trackio):
        """What the dashboard does."""
        with trackio.database as database:
            for piece in sorted(self.folder.iterdir()):
                for each in map(json.loads, piece.read_text().splitlines()):
                    run = (each["run_id"], each["run"])
                    row = (*run, each["timestamp"], each["step"], json.dumps(each["metrics"]))
                    database.execute("INSERT INTO metrics VALUES (NULL, ?, ?, ?, ?, ?)", row)
                    if each["config"]:
                        config = (*run, json.dumps(each["config"]))
                        database.execute("INSERT INTO configs VALUES (NULL, ?, ?, ?)", config)
                piece.unlink()
        self.folder.rmdir()


def write_log(folder, kind, rows):
    """Returns the path to read."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / _NAMES.get(kind, f"metrics.{kind}")
    if kind == "trackio":
        writer = Trackio(path)
        writer.log("mine", rows)
        writer.database.close()
    elif kind == "inbox":
        inbox = Inbox(folder)
        inbox.log(rows[:7])
        inbox.log(rows[7:])
        return inbox.folder
    elif kind == "state":
        path.write_text(state_text(rows))
    elif kind == "json":
        renamed = [{"global_step" if k == "step" else k: v for k, v in r.items()} for r in rows]
        path.write_text(json.dumps(renamed, indent=1))
    else:
        path.write_bytes(WRITERS[kind](rows))
    return path
