"""Rows written in each log format."""

import json
import sqlite3
import struct
import zlib
from datetime import datetime, timezone

from rlwatch_tui.sources.formats.event_records import event_class
from rlwatch_tui.sources.formats.wandb_records import MAGIC, record_class


def _crc_of_byte(crc):
    for _ in range(8):
        crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def _masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)


def event(step, wall_time, tag, **value):
    summary = {"values": [{"tag": tag.encode(), **value}]}
    data = event_class()(step=step, wall_time=wall_time, summary=summary).SerializeToString()
    length = struct.pack("<Q", len(data))
    return length + _masked_crc(length) + data + _masked_crc(data)


def as_events(rows, start=1.7e9, pace=1.0, settings=None):
    text = {"dtype": 7, "texts": [json.dumps(settings).encode()]}
    opening = event(0, start, "args/text_summary", tensor=text) if settings else b""
    return opening + b"".join(
        event(row["step"], start + pace * row["step"], f"train/{key}", simple=value)
        for row in rows
        for key, value in row.items()
        if key != "step"
    )


def as_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def as_csv(rows):
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = [keys, *([str(row.get(key, "")) for key in keys] for row in rows)]
    return "".join(",".join(line) + "\n" for line in lines).encode()


def bar(done, total=1000, name=""):
    times = f"{done // 60:02}:{done % 60:02}<09:00,  1.00it/s"
    return f"\r{name}{100 * done // total:3}%|██  | {done}/{total} [{times}]"


def printed(row):
    fields = {**row, "epoch": row["step"] / 500}
    return str({key: f"{value:.4g}" for key, value in fields.items() if key != "step"}) + "\n"


def as_console(rows, burst=1, total=1000):
    """As transformers 5 prints; with `burst`, stdout is held back for that many rows."""
    text, held = bar(0, total), []
    for row in rows:
        held.append(printed(row))
        flushed = "".join(held) if len(held) >= burst or row is rows[-1] else ""
        held = [] if flushed else held
        text += f"{bar(row['step'], total)}\r{' ' * 40}\r{flushed}{bar(row['step'], total)}"
    return text.encode()


def as_verl(rows, total=None, prefix="(TaskRunner pid=7) "):
    """With a `total`, its bar too."""
    keys = {"critic/score/mean": "reward", "actor/grad_norm": "grad_norm", "actor/pg_loss": "loss"}
    text = f"{prefix}{bar(0, total, 'Training Progress: ')}\n" if total else ""
    for row in rows:
        pairs = " - ".join(f"{key}:{row[ours]:.4f}" for key, ours in keys.items())
        text += f"{prefix}step:{row['step']} - {pairs}\n"
        text += f"{prefix}{bar(row['step'], total, 'Training Progress: ')}\n" if total else ""
    return text.encode()


def wandb_record(**fields):
    return record_class()(**fields).SerializeToString()


def wandb_run(config=None, name="", version="0.32.0", start=1.7e9):
    items = [{"key": k.encode(), "json": json.dumps(v).encode()} for k, v in (config or {}).items()]
    run = {"name": name.encode(), "config": {"items": items}, "start": {"number": int(start)}}
    return wandb_record(run={**run, "telemetry": {"version": version.encode()}})


def wandb_history(fields):
    items = [{"path": [k.encode()], "json": json.dumps(v).encode()} for k, v in fields.items()]
    return record_class("ItemRecord")(history={"items": items}).SerializeToString()


def tracked(row):
    """A row as transformers hands it to a tracker."""
    names = {key: f"train/{key}" for key, value in row.items() if not isinstance(value, str)}
    names["step"] = "train/global_step"
    return {names.get(key, key): value for key, value in row.items()}


def wandb_rows(rows, start=1.7e9):
    return [
        wandb_history({**tracked(row), "_step": calls, "_timestamp": start + row["step"]})
        for calls, row in enumerate(rows)
    ]


def framed(records):
    data = bytearray(MAGIC)
    for record in records:
        first = True
        while first or record:
            room = 32768 - len(data) % 32768
            if room < 7:
                data += bytes(room)
                continue
            piece, record = record[: room - 7], record[room - 7 :]
            kind = (2 if first else 3) if record else (1 if first else 4)
            checksum, first = zlib.crc32(bytes([kind]) + piece), False
            data += struct.pack("<IHB", checksum, len(piece), kind) + piece
    return bytes(data)


def as_wandb(rows, *last, start=1.7e9, **run):
    return framed([wandb_run(start=start, **run), *wandb_rows(rows, start), *last])


class Trackio:
    """Writes a project's database as trackio does, and keeps it open."""

    def __init__(self, path, journal="WAL"):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.database = sqlite3.connect(path, timeout=0)
        self.database.executescript(
            f"PRAGMA journal_mode = {journal};"
            "CREATE TABLE metrics "
            "(id INTEGER PRIMARY KEY, run_id, run_name, timestamp, step, metrics);"
            "CREATE TABLE configs (id INTEGER PRIMARY KEY, run_id, run_name, config);"
        )

    def start(self, name, run_id=None, **config):
        with self.database:
            values = (run_id or name, name, json.dumps(config))
            self.database.execute("INSERT INTO configs VALUES (NULL, ?, ?, ?)", values)

    def log(self, name, rows, run_id=None, start=1.7e9):
        with self.database:
            for calls, row in enumerate(rows):
                time = datetime.fromtimestamp(start + row["step"], timezone.utc).isoformat()
                values = (run_id or name, name, time, calls, json.dumps(tracked(row)).encode())
                self.database.execute("INSERT INTO metrics VALUES (NULL, ?, ?, ?, ?, ?)", values)


WRITERS = {
    "events": as_events,
    "jsonl": as_json_lines,
    "csv": as_csv,
    "log": as_console,
    "wandb": as_wandb,
}
