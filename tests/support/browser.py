"""A real headless browser, on pages served from this process."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
# The page itself has no script, so one in a frame around it takes the measurements.
_FRAME = """<iframe src="/page" style="width:%dpx;height:800px;border:0" onload="
  const page = this.contentDocument, root = page.documentElement;
  const all = [...page.querySelectorAll('*')];
  page.querySelectorAll('details').forEach(each => each.open = true);
  const style = this.contentWindow.getComputedStyle(page.body);
  document.getElementById('found').textContent = JSON.stringify({
    title: page.title, text: page.body.innerText, overflow: root.scrollWidth - root.clientWidth,
    tags: all.map(each => each.localName), attributes: all.flatMap(e => e.getAttributeNames()),
    lines: [...page.querySelectorAll('path.line')].map(e => e.getBoundingClientRect().width),
    background: style.backgroundColor, colour: style.color});
"></iframe><pre id="found"></pre>"""


def chromium(*options, dark=False):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            *(CHROMIUM, "--headless", "--disable-gpu", f"--user-data-dir={profile}"),
            *("--disable-background-networking", "--no-proxy-server", "--no-first-run"),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--blink-settings=preferredColorScheme={0 if dark else 1}",
            # It does not start as root otherwise.
            *["--no-sandbox"] * (os.geteuid() == 0),
            *options,
        ]
        return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


def inspect(page, width, dark=False):
    """What the browser made of a page, and the paths that the page asked for."""
    pages, asked = {"/": _FRAME % width, "/page": page}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(pages.get(self.path, "").encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            document = chromium("--dump-dom", f"http://127.0.0.1:{server.server_port}/", dark=dark)
        finally:
            server.shutdown()
    found = json.loads(html.unescape(re.search(r'<pre id="found">(.*)</pre>', document, re.S)[1]))
    return {**found, "fetched": set(asked) - {*pages, "/favicon.ico"}}
