"""Lists the skipped and failed tests in a folder of ctest's and pytest's JUnit files, and counts.

To ctest a whole pytest file is one test, which would hide the skips inside it.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

PYTEST_SUMMARY = re.compile(r"^[= ]*((?:\d+ \w+(?:, )?)+) in [\d.]+s", re.MULTILINE)
PYTEST_SKIP = re.compile(r"^SKIPPED (.*)", re.MULTILINE)


def outcome_of(case: ElementTree.Element) -> str:
    skipped = case.find("skipped")
    if "status" not in case.attrib:  # It is pytest's.
        has_failed = any(child.tag in ("failure", "error") for child in case)
        return "failed" if has_failed else "passed" if skipped is None else "skipped"
    # ctest also files a test under "skipped" if its program is missing.
    if skipped is not None and skipped.get("message", "").startswith("SKIP_"):
        return "skipped"
    return {"run": "passed", "disabled": "skipped"}.get(case.get("status", ""), "failed")


def count(case: ElementTree.Element) -> Counter[str]:
    output = case.findtext("system-out") or ""
    outcome = outcome_of(case)
    if outcome != "passed":
        print(f"{outcome}: {case.get('name')}")
    summaries = PYTEST_SUMMARY.findall(output)
    if not summaries:
        return Counter([outcome])
    for reason in PYTEST_SKIP.findall(output):
        print(f"skipped: {reason}")
    counts: Counter[str] = Counter()
    for number, word in re.findall(r"(\d+) (\w+)", " ".join(summaries)):
        counts["failed" if word.startswith("error") else word] += int(number)
    counts[outcome] = max(counts[outcome], 1)
    return counts


def main() -> None:
    total: Counter[str] = Counter()
    for file in sorted(Path(sys.argv[1]).glob("*.xml")):
        for case in ElementTree.parse(file).iter("testcase"):
            total += count(case)
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")


if __name__ == "__main__":
    main()
