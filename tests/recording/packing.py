"""What the recording scripts share."""

import sys
import tarfile
from importlib.metadata import version


def library_versions():
    return ", ".join(f"{name} {version(name)}" for name in ("trl", "transformers", "torch"))


def without_paths(console, script_folder):
    """Tracebacks name folders of the machine that made the recording."""
    for folder, short in ((f"{sys.prefix}/", "venv/"), (f"{script_folder}/", "")):
        console = console.replace(folder.encode(), short.encode())
    return console.replace(f"{sys.base_prefix}/".encode(), b"python/")


def write_archive(path, root, files):
    def without_owner(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, f"w:{path.suffix[1:]}") as archive:
        for file in files:
            archive.add(file, file.relative_to(root), filter=without_owner)
