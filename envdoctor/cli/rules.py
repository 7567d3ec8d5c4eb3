"""`envdoctor rules`."""

from __future__ import annotations

import argparse

from envdoctor.api.rules import find_rule, list_rules
from envdoctor.cli.options import add_output
from envdoctor.cli.output import write_output
from envdoctor.render.rules import rule_list, rule_text, rules_json, rules_page


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="the rule to show (default: list them all)")
    parser.add_argument(
        "--rules", action="append", default=[], metavar="DIR", help="add the TOML rules in DIR, and test them"
    )
    parser.add_argument("--format", choices=("text", "json", "markdown"), default="text")
    add_output(parser)


def run(args: argparse.Namespace) -> int:
    entries = [find_rule(args.id, args.rules)] if args.id else list_rules(args.rules)
    if args.format == "text":
        write_output(rule_text(entries[0]) if args.id else rule_list(entries), args.output)
    else:
        write_output(rules_json(entries) if args.format == "json" else rules_page(entries), args.output)
    return 0
