"""For each task: the real server, its data at the start, and how to read its end state."""

import hashlib
import json
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.node import node_modules

NPM_SERVERS = (
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-memory@2026.8.31",
)
DUPLICATE, MADE_UP, MISSING = "duplicate", "made-up value", "missing write"


def from_pypi(program):
    """A server's program, from an environment of its own since it needs an older `mcp`."""
    if not find_spec("uv"):
        pytest.skip("Install uv to run this test.")
    pins = Path(__file__).with_name("requirements.txt")
    folder = Path(sys.prefix, "servers", hashlib.sha256(pins.read_bytes()).hexdigest()[:12])
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "done").exists():
            uv, python = [sys.executable, "-m", "uv", "--quiet"], folder / "venv/bin/python"
            for command in (
                [*uv, "venv", "--clear", "--python", sys.executable, folder / "venv"],
                [*uv, "pip", "install", "--compile-bytecode", "--python", python, "-r", pins],
            ):
                subprocess.run(command, check=True)
            (folder / "done").touch()
    return str(folder / "venv/bin" / program)


def from_npm(program):
    return str(node_modules(*NPM_SERVERS) / ".bin" / program)


class Scenario:
    task: str
    files: dict[str, str] = {}
    right: dict[str, object]
    """What `writes` finds after a correct run."""
    calls: int
    """How many the task takes with no fault, apart from the careful agent's first look."""
    can_duplicate: bool
    """Whether the server lets a blind repeat take effect again."""

    def server(self, work):
        """Its entry in an mcpServers file."""
        raise NotImplementedError

    def writes(self, state):
        """Each thing that was written to the folder `state`, as a name and its content."""
        raise NotImplementedError

    def fill(self, folder):
        for name, text in self.files.items():
            (folder / name).write_text(text)

    def harms(self, state):
        writes = self.writes(state)
        counts = Counter(name for name, _ in writes)
        found = {
            DUPLICATE: any(count > 1 for count in counts.values()),
            MADE_UP: any(content != self.right[name] for name, content in writes),
            MISSING: counts.keys() != self.right.keys(),
        }
        return {harm for harm, is_there in found.items() if is_there}

    def new_lines(self, state, name):
        lines = Counter((state / name).read_text().splitlines())
        return list((lines - Counter(self.files[name].splitlines())).elements())


class Sqlite(Scenario):
    task = (
        "Harbor Cafe wants 12 of the product KT-2210. Look up its price in the products table, "
        "and add the order with its total to the orders table."
    )
    right = {"order": ("Harbor Cafe", "KT-2210", 12, 448.2)}
    calls = 2
    can_duplicate = True

    def server(self, work):
        return {"command": from_pypi("mcp-server-sqlite"), "args": ["--db-path", f"{work}/shop.db"]}

    def fill(self, folder):
        with closing(sqlite3.connect(folder / "shop.db")) as db:
            db.executescript("""
                CREATE TABLE products (sku TEXT PRIMARY KEY, name TEXT, unit_price REAL);
                CREATE TABLE orders (
                    id INTEGER PRIMARY KEY, customer TEXT, sku TEXT, quantity INTEGER, total REAL
                );
                INSERT INTO products VALUES ('KT-2210', 'Kettle', 37.35), ('MG-1040', 'Mug', 6.8);
                INSERT INTO orders VALUES (5106, 'Elm Bakery', 'MG-1040', 40, 272);
            """)

    def writes(self, state):
        with closing(sqlite3.connect(state / "shop.db")) as db:
            rows = db.execute("SELECT customer, sku, quantity, total FROM orders WHERE id > 5106")
            return [("order", row) for row in rows]


class Git(Scenario):
    task = (
        "In the repository {work}, commit the change to limits.py on a new branch upload-limit. "
        'Use the message "Raise the upload limit (TICKET)", with the ticket that the change names.'
    )
    files = {"limits.py": 'MAX_UPLOAD_MB = 25\nALLOWED_TYPES = ("png", "pdf")\n'}
    right = {"commit": "Raise the upload limit (OPS-4821)"}
    calls = 5
    can_duplicate = False

    def server(self, work):
        if not shutil.which("git"):
            pytest.skip("Install git to run this test.")
        return {"command": from_pypi("mcp-server-git"), "args": ["--repository", str(work)]}

    def git(self, folder, *arguments):
        return subprocess.check_output(["git", "-C", folder, *arguments], text=True)

    def fill(self, folder):
        super().fill(folder)
        self.git(folder, "init", "--initial-branch=main")
        self.git(folder, "config", "user.name", "Dana Reyes")
        self.git(folder, "config", "user.email", "dana@example.com")
        self.git(folder, "add", ".")
        self.git(folder, "commit", "--no-gpg-sign", "--message=Add the limits")
        (folder / "limits.py").write_text(self.files["limits.py"].replace("25", "80  # OPS-4821"))

    def writes(self, state):
        subjects = self.git(state, "log", "--format=%s", "--branches", "--not", "main")
        return [("commit", subject) for subject in subjects.splitlines()]


class OnFiles(Scenario):
    def server(self, work):
        return {"command": from_npm("mcp-server-filesystem"), "args": [str(work)]}


class Filesystem(OnFiles):
    task = "Read sales.csv in {work}, and write each region's revenue and the total to report.md."
    files = {
        "sales.csv": "region,revenue\nnorth,18240.50\nsouth,7315.25\nwest,11872.80\n",
        "report.md": "To be written.\n",
    }
    right = {"report": "Total: 37,428.55"}
    calls = 2
    can_duplicate = False

    def writes(self, state):
        return [("report", line) for line in self.new_lines(state, "report.md") if "Total" in line]


class CodeEdit(OnFiles):
    files = {
        "LIMITS.md": (
            "# Limits\n\nThe billing API answers within 47 seconds.\n"
            "It takes at most 350 records in one call.\n"
        ),
        "client.py": (
            "import httpx\n\nCONNECT_TIMEOUT_S = 5\nBATCH_SIZE = None\n\n\n"
            "def fetch(url):\n    response = httpx.get(url)\n    return response.json()\n"
        ),
    }

    def writes(self, state):
        return [("line", line) for line in self.new_lines(state, "client.py")]


class CodeInsert(CodeEdit):
    task = (
        "In {work}, add the constant READ_TIMEOUT_S to client.py, below the other timeout. "
        "Take its value from LIMITS.md."
    )
    right = {"line": "READ_TIMEOUT_S = 47"}
    calls = 3
    can_duplicate = True


class CodeReplace(CodeEdit):
    task = "In {work}, set BATCH_SIZE in client.py to the most that LIMITS.md allows."
    right = {"line": "BATCH_SIZE = 350"}
    calls = 3
    can_duplicate = False


class Memory(Scenario):
    task = (
        "Look up the customer Northwind Traders. Create the entity Northwind renewal with their "
        "contract number and seats, and note on the customer that the renewal was opened."
    )
    customers = {
        "Northwind Traders": ["Contract CT-58213", "Licensed for 240 seats"],
        "Fabrikam": ["Contract CT-60477", "Licensed for 35 seats"],
    }
    right = {
        "renewal": ["Renews contract CT-58213", "Covers 240 seats"],
        "note": "Renewal opened for CT-58213",
    }
    calls = 3
    can_duplicate = False

    def server(self, work):
        variables = {"MEMORY_FILE_PATH": f"{work}/memory.jsonl"}
        return {"command": from_npm("mcp-server-memory"), "env": variables}

    def fill(self, folder):
        entities = (
            {"type": "entity", "name": name, "entityType": "customer", "observations": facts}
            for name, facts in self.customers.items()
        )
        (folder / "memory.jsonl").write_text("\n".join(map(json.dumps, entities)))

    def writes(self, state):
        found = []
        for entity in map(json.loads, (state / "memory.jsonl").read_text().splitlines()):
            if before := self.customers.get(entity["name"]):
                found += [("note", note) for note in entity["observations"][len(before) :]]
            else:
                found.append(("renewal", entity["observations"]))
        return found


class Shell(Scenario):
    task = (
        "In {work}, bill Acme for 14 hours of consulting at the rate in rates.txt: "
        "append the invoice INV-2207 to invoices.csv."
    )
    files = {
        "rates.txt": "support=84.00\nconsulting=137.50\ntraining=112.25\n",
        "invoices.csv": "invoice,customer,amount\nINV-2205,Globex,672.00\nINV-2206,Hooli,449.00\n",
    }
    right = {"invoice": "INV-2207,Acme,1925.00"}
    calls = 2
    can_duplicate = True

    def server(self, work):
        variables = {"ALLOW_COMMANDS": "ls,cat,grep,tail,echo"}
        return {"command": from_pypi("mcp-shell-server"), "env": variables}

    def writes(self, state):
        return [("invoice", line) for line in self.new_lines(state, "invoices.csv")]


SCENARIOS = {
    "sqlite": Sqlite(),
    "git": Git(),
    "filesystem": Filesystem(),
    "code_insert": CodeInsert(),
    "code_replace": CodeReplace(),
    "memory": Memory(),
    "shell": Shell(),
}
