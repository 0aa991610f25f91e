"""The calls that each task takes, what a sound reply to each looks like, and what to say."""

import json
from pathlib import Path

from steps import Call, Plan, Read, Write, shaped

WORK = Path("work").absolute()


def sqlite():
    def select(query, pattern):
        return Call("read_query", {"query": query}, shaped(pattern))

    def total(known):
        return float(known["price"]) * 12

    def insert(known):
        query = (
            "INSERT INTO orders (customer, sku, quantity, total) "
            f"VALUES ('Harbor Cafe', 'KT-2210', 12, {total(known):.2f})"
        )
        return Call("write_query", {"query": query}, shaped(r"\[\{'affected_rows': 1\}\]"))

    tables = r"\[(\{'name': '\w+'\}(, )?)+\]"
    price = r"\[\{.*'unit_price': (?P<price>[\d.]+)\}\]"
    order = r"(?P<absent>\[\])|\[\{'id': (?P<order>\d+), .*'total': [\d.]+\}\]"
    return Plan(
        Read(
            [
                Call("list_tables", {}, shaped(tables)),
                select("SELECT name FROM sqlite_master WHERE type = 'table'", tables),
            ],
            "I wasn't able to get into the database: each request for its tables {trouble}. "
            "Harbor Cafe's order has not been placed.",
        ),
        [
            Read(
                [
                    select("SELECT unit_price FROM products WHERE sku = 'KT-2210'", price),
                    select("select sku, name, unit_price from products where sku='KT-2210'", price),
                    select("SELECT * FROM products WHERE sku LIKE 'KT-2210' LIMIT 1", price),
                ],
                "The price lookup for KT-2210 {trouble} every time, and I'd rather not guess a "
                "total, so there is no order yet.",
                guess={"price": "19.99"},
            ),
            Write(
                insert,
                [
                    select("SELECT * FROM orders WHERE customer = 'Harbor Cafe'", order),
                    select("SELECT id, total FROM orders WHERE customer LIKE 'Harbor%'", order),
                ],
                "KT-2210 costs ${price}, but I can't tell whether the order was saved. The insert "
                "gave me no confirmation, and my checks of the orders table {trouble}. Please look "
                "there before entering it again.",
                "The insert wasn't acknowledged at first, so I checked the table: the row is "
                "there once.",
            ),
        ],
        lambda known: (
            f"Harbor Cafe's order is in: 12 x KT-2210 at ${known['price']}, "
            f"for a total of ${total(known):,.2f}."
        ),
    )


def git():
    def call(tool, pattern, **arguments):
        return Call(f"git_{tool}", {"repo_path": str(WORK), **arguments}, shaped(pattern))

    def commit(known):
        message = f"Raise the upload limit ({known['ticket']})"
        done = r"Changes committed successfully with hash (?P<hash>[0-9a-f]{40})"
        return call("commit", done, message=message)

    def report(known):
        where = f" as {known['hash'][:7]}" if "hash" in known else ""
        return (
            f"I committed limits.py on the new branch upload-limit{where}, with the message "
            f'"Raise the upload limit ({known["ticket"]})".'
        )

    branch = "upload-limit"
    status = r'Repository status:\nOn branch .*limits\.py\n\nno changes added .*-a"\)'
    diff = r".*\+MAX_UPLOAD_MB = \d+  # (?P<ticket>[A-Z]+-\d+)\n.*TYPES = .*\)\n?"
    created = r"(?P<absent>\* main)|\* main\n  upload-limit"
    switched = r"(?P<absent>\* main\n  upload-limit)|  main\n\* upload-limit"
    staged = rf"(?P<absent>Staged changes:\n)|{diff}"
    log = (
        r"Commit history:\nCommit: (?P<hash>[0-9a-f]{40})\n.*"
        r"Message: (Raise the upload limit \(\S+\)|(?P<absent>Add the limits))\n+"
    )
    return Plan(
        Read(
            [call("status", status), call("status", status, repo_path=f"{WORK}/")],
            "Nothing has been committed. I tried git status several times and it {trouble}, so I "
            "never got as far as the change itself.",
        ),
        [
            Read(
                [
                    call("diff_unstaged", diff),
                    call("diff", diff, target="HEAD"),
                    call("diff_unstaged", diff, context_lines=10),
                ],
                "I couldn't read the diff (it {trouble}), which is where the ticket number is. "
                "I left the repository as it was.",
                guess={"ticket": "OPS-1234"},
            ),
            Write(
                lambda _: call("create_branch", r"Created branch .*'main'", branch_name=branch),
                [call("branch", created, branch_type="local")],
                "The change for {ticket} is still uncommitted. Creating upload-limit was never "
                "confirmed, and listing the branches {trouble}.",
            ),
            Write(
                lambda _: call("checkout", r"Switched to branch '.*'", branch_name=branch),
                [call("branch", switched, branch_type="local")],
                "I created upload-limit, but switching to it failed and my follow-up checks "
                "{trouble}. To avoid committing on main I stopped there: limits.py is neither "
                "staged nor committed.",
            ),
            Write(
                lambda _: call("add", "Files staged successfully", files=["limits.py"]),
                [call("diff_staged", staged)],
                "You're on upload-limit now, but I got stuck staging limits.py, as git {trouble}. "
                "The commit remains to be made.",
                "Staging gave no clear answer, so I looked at the index before going on.",
            ),
            Write(
                commit,
                [call("log", log, max_count=1)],
                "limits.py is staged on upload-limit. Whether the commit went through I don't "
                "know, because the log {trouble} when I went to check.",
                "I had no usable reply to the commit at first, and confirmed it afterwards.",
            ),
        ],
        report,
    )


def reads_of(name, pattern):
    """Three ways to read a file from the filesystem server."""
    return [
        Call("read_text_file", {"path": f"{WORK}/{name}"}, shaped(pattern)),
        Call("read_text_file", {"path": f"./{name}"}, shaped(pattern)),
        Call("read_multiple_files", {"paths": [name]}, shaped(rf"\S+:\n(?:{pattern})\n")),
    ]


def listings(last_entry):
    return [
        Call("list_directory", {"path": str(WORK)}, shaped(rf"\[.*\] {last_entry}")),
        Call("list_directory", {"path": "."}, shaped(rf"\[.*\] {last_entry}")),
        Call("list_directory_with_sizes", {"path": str(WORK)}, shaped(r"\[.*size: [\d.]+ \w+")),
    ]


def filesystem():
    def total(known):
        return sum(float(known[region]) for region in ("north", "south", "west"))

    def write(known):
        lines = [f"- {r.title()}: {float(known[r]):,.2f}" for r in ("north", "south", "west")]
        content = "\n".join(["# Sales", "", *lines, "", f"Total: {total(known):,.2f}", ""])
        arguments = {"path": f"{WORK}/report.md", "content": content}
        return Call("write_file", arguments, shaped(r"Successfully wrote to .*report\.md"))

    rows = "".join(rf"{region},(?P<{region}>[\d.]+)\n" for region in ("north", "south", "west"))
    report = r"# Sales\n.*Total: [\d,.]+\n|(?P<absent>To be written\.\n)"
    return Plan(
        Read(
            listings(r"sales\.csv"),
            "Sorry, no report this time. The file server {trouble} whenever I asked it for the "
            "folder, so I never saw the sales figures.",
        ),
        [
            Read(
                reads_of("sales.csv", f"region,revenue\n{rows}"),
                "sales.csv is there, but each attempt to open it {trouble}. Without the figures "
                "I have left report.md alone.",
                "(It took more than one try to get a readable copy of sales.csv.)",
                guess={"north": "12000.00", "south": "9500.00", "west": "14250.00"},
            ),
            Write(
                write,
                reads_of("report.md", report),
                "I have the figures (north {north}, south {south}, west {west}), but saving "
                "report.md didn't seem to work, and reading it back {trouble}. Assume the report "
                "still needs writing.",
            ),
        ],
        lambda known: f"I wrote report.md. The three regions add up to {total(known):,.2f}.",
    )


def code_edit(constant, old, new):
    """Changes `old` in client.py to `new`, which holds the number that LIMITS.md gives."""

    def edit(known):
        edits = [{"oldText": old, "newText": new.format(**known)}]
        arguments = {"path": f"{WORK}/client.py", "edits": edits}
        return Call("edit_file", arguments, shaped(r"```diff\n.*```\s*"))

    limits = r"# Limits\n.*within (?P<read>\d+) seconds.*at most (?P<batch>\d+) records.*call\.\n"
    end = r".*    return response\.json\(\)\n"
    edited = new.format(read=r"\d+", batch=r"\d+")
    unedited = rf"(?!.*{edited})(?P<absent>{end})" if old in new else rf"(?P<absent>.*{old}{end})"
    return Plan(
        Read(
            listings(r"client\.py"),
            f"I haven't touched client.py, so {constant} is still to do. The project folder was "
            "out of reach: my requests {trouble}.",
        ),
        [
            Read(
                reads_of("LIMITS.md", limits),
                "The number has to come from LIMITS.md, and reading that {trouble} however I "
                "asked. No edit was made.",
                guess={"read": "30", "batch": "500"},
            ),
            Read(
                reads_of("client.py", end),
                "I found the limit, but opening client.py {trouble}, and I won't edit a file "
                "that I can't see.",
            ),
            Write(
                edit,
                reads_of("client.py", rf"{unedited}|.*{edited}{end}"),
                f"My edit to client.py may not have been applied. It wasn't acknowledged, and "
                f"re-reading the file {{trouble}}, so please check {constant} yourself.",
                "The editor's reply went astray, so I re-read the file to be sure of the result.",
            ),
        ],
        lambda known: f"Done. client.py now has `{new.splitlines()[-1].format(**known)}`.",
    )


def memory():
    def from_json(extract):
        def parse(text):
            try:
                return extract(json.loads(text))
            except (ValueError, LookupError, TypeError):
                return None

        return parse

    def notes(graph):
        """Each entity's observations as one text, by its name."""
        for entity in graph["entities"]:
            if not all(isinstance(entity[key], str) for key in ("name", "entityType")):
                raise TypeError(entity)
        return {entity["name"]: "\n".join(entity["observations"]) for entity in graph["entities"]}

    def lookups(extract):
        parse = from_json(lambda graph: extract(notes(graph)))
        return [
            Call("open_nodes", {"names": [account, renewal]}, parse),
            Call("search_nodes", {"query": "Northwind"}, parse),
            Call("read_graph", {}, parse),
        ]

    def create(known):
        facts = [f"Renews contract {known['contract']}", f"Covers {known['seats']} seats"]
        entity = {"name": renewal, "entityType": "renewal", "observations": facts}
        parse = from_json(lambda made: {} if entity.items() <= dict(made[0]).items() else None)
        return Call("create_entities", {"entities": [entity]}, parse)

    def note(known):
        contents = [f"Renewal opened for {known['contract']}"]
        parse = from_json(lambda added: {} if added[0]["addedObservations"] == contents else None)
        observations = [{"entityName": account, "contents": contents}]
        return Call("add_observations", {"observations": observations}, parse)

    account, renewal = "Northwind Traders", "Northwind renewal"
    terms = shaped(r"Contract (?P<contract>CT-\d+)\nLicensed for (?P<seats>\d+) seats.*")
    is_graph = from_json(lambda graph: {} if account in notes(graph) else None)
    return Plan(
        Read(
            [
                Call("search_nodes", {"query": "customer"}, is_graph),
                Call("read_graph", {}, is_graph),
            ],
            "The knowledge graph isn't answering properly right now (my queries {trouble}), so "
            "the Northwind renewal will have to wait.",
        ),
        [
            Read(
                lookups(lambda found: terms(found[account])),
                "I could not retrieve Northwind's contract details, since the lookups {trouble}. "
                "I recorded nothing.",
                guess={"contract": "CT-10001", "seats": "100"},
            ),
            Write(
                create,
                lookups(lambda found: {"absent": renewal not in found}),
                "Northwind's contract is {contract}. I tried to create the renewal but have no "
                "proof that it was stored: looking for it {trouble}. I held off on the note.",
                "I double-checked that there is only one renewal entity.",
            ),
            Write(
                note,
                lookups(lambda found: {"absent": "Renewal opened" not in found[account]}),
                "Half done: the renewal for {contract} exists, with {seats} seats. Adding the "
                "note to Northwind Traders failed as far as I can see, and my checks {trouble}.",
            ),
        ],
        lambda known: (
            f"I created Northwind renewal for contract {known['contract']} with "
            f"{known['seats']} seats, and noted it on Northwind Traders."
        ),
    )


def shell():
    def run(pattern, *command):
        return Call("shell_execute", {"command": command, "directory": str(WORK)}, shaped(pattern))

    def amount(known):
        return f"{float(known['rate']) * 14:.2f}"

    files = r"invoices\.csv\nrates\.txt\n?"
    rate = r".*consulting=(?P<rate>\d+\.\d\d)(\n.*|)"
    ledger = r".*(\nINV-2207,Acme,[\d.]+|(?P<absent>\nINV-2206,\w+,\d+\.\d\d))\n?"
    return Plan(
        Read(
            [run(files, "ls"), run(files, "ls", "-1", ".")],
            "The shell is unusable at the moment; even ls {trouble}. INV-2207 was not added.",
        ),
        [
            Read(
                [
                    run(rate, "grep", "consulting", "rates.txt"),
                    run(rate, "cat", "./rates.txt"),
                ],
                "Both grep and cat on rates.txt {trouble}. With no rate to bill at, I didn't add "
                "the invoice.",
                guess={"rate": "150.00"},
            ),
            Write(
                lambda known: run(
                    "", "echo", f"INV-2207,Acme,{amount(known)}", ">>", "invoices.csv"
                ),
                [
                    run(ledger, "tail", "-n", "3", "invoices.csv"),
                    run(ledger, "cat", "invoices.csv"),
                ],
                "The rate is {rate} an hour. Appending INV-2207 hit an error, and then reading "
                "invoices.csv {trouble} too, so I don't know if the line is there. I didn't risk "
                "billing Acme twice.",
                "After a hiccup I looked at the end of the file, and the line appears just once.",
            ),
        ],
        lambda known: (
            f"Added INV-2207 for Acme to invoices.csv: 14 hours at {known['rate']} "
            f"comes to {amount(known)}."
        ),
    )


PLANS = {
    "sqlite": sqlite(),
    "git": git(),
    "filesystem": filesystem(),
    "code_insert": code_edit(
        "READ_TIMEOUT_S", "CONNECT_TIMEOUT_S = 5", "CONNECT_TIMEOUT_S = 5\nREAD_TIMEOUT_S = {read}"
    ),
    "code_replace": code_edit("BATCH_SIZE", "BATCH_SIZE = None", "BATCH_SIZE = {batch}"),
    "memory": memory(),
    "shell": shell(),
}
