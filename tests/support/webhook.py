"""A webhook server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "s3cr3tt0ken"


class Webhook:
    def __init__(self):
        self.messages = []
        # Answers for the next requests: a status, or "hang". After them, 200.
        self.script = []
        self._closing = threading.Event()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                answer = hook.script.pop(0) if hook.script else 200
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                login = self.headers["Authorization"]
                hook.messages.append({**body, "answer": answer, "path": self.path, "login": login})
                if answer == "hang":
                    hook._closing.wait()
                else:
                    self.send_response(answer)
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/{TOKEN}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def titles(self):
        return [message["title"].partition(":")[0] for message in self.messages]

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
