"""A workbook's sheet as lines of text.

calamine holds a sheet as a full rectangle and aborts if that does not fit, so two far corners in a file of 2 kB would
end our process. This module therefore runs as a program of its own, with limits on its memory and time.
"""

import csv
import io
import json
import re
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta
from typing import IO, Any

MAX_MEMORY = 2 * 2**30  # bytes
MAX_SECONDS = 120
_TWO_WAYS = re.compile(r"-?\d{1,3}\.\d{3}")


def convert(workbook: IO[bytes], sheet: str | None, text: IO[bytes]) -> tuple[str, list[str]]:
    """Writes tab-separated UTF-8. Returns the name of the sheet, and of the others that hold numbers."""
    command = [sys.executable, "-P", __file__, str(MAX_MEMORY), *([] if sheet is None else [sheet])]
    try:
        done = subprocess.run(command, stdin=workbook, stdout=text, stderr=subprocess.PIPE, timeout=MAX_SECONDS)
        outcome = json.loads(done.stderr.splitlines()[-1])
    except (subprocess.TimeoutExpired, ValueError, IndexError):
        outcome = {}
    if "sheet" not in outcome:
        limits = f"{MAX_MEMORY / 2**30:g} GB of memory or {MAX_SECONDS} s"
        raise ValueError(outcome.get("error", f"the workbook takes more than {limits} to read: save the sheet as CSV"))
    return outcome["sheet"], outcome["others"]


def _write_sheet(wanted: str | None) -> dict[str, Any]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if wanted or sheet.visible == SheetVisibleEnum.Visible]
    if wanted:
        numbered = [name for number, name in enumerate(names, 1) if str(number) == wanted]
        if not (chosen := [name for name in names if name.casefold() == wanted.casefold()] or numbered):
            return {"error": f"--sheet {wanted}: there is no such sheet. The sheets are {', '.join(names[:30])}"}
        names = chosen[:1]
    counts = {name: _numbers_in(book.get_sheet_by_name(name)) for name in names} if len(names) > 1 else {names[0]: 1}
    name = max(counts, key=lambda name: counts[name])
    sheet = book.get_sheet_by_name(name)
    with io.TextIOWrapper(sys.stdout.buffer, "utf-8", newline="") as text:
        # A sheet of one column may hold whole lines of a CSV file, which quotes would hide.
        rows = ([*map(_spelled, row)] for row in (sheet.iter_rows() if sheet.width else ()))
        if sheet.width == 1:
            text.writelines("".join(row) + "\n" for row in rows)
        else:
            csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return {"sheet": name, "others": [other for other, count in counts.items() if count and other != name]}


def _numbers_in(sheet: Any) -> int:
    rows = sheet.iter_rows() if sheet.width else ()
    return sum(not isinstance(cell, str) or cell[-1:].isdigit() for row in rows for cell in row)


def _spelled(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return f"{text}0" if _TWO_WAYS.fullmatch(text) else text  # so that its point cannot pass for grouping
    if isinstance(cell, timedelta):
        return f"{cell.days} days {cell - timedelta(cell.days)}"
    return " ".join(str(cell).splitlines())


def _main(memory: str, sheet: str | None = None) -> dict[str, Any]:
    with suppress(ImportError, ValueError, OSError):  # Windows and macOS have no such limit
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (int(memory), int(memory)))
    try:
        return _write_sheet(sheet)
    except ImportError:
        return {"error": "reading a workbook needs calamine: pip install python-calamine"}
    except MemoryError:
        return {}
    except BaseException as error:  # a panic in Rust is no Exception
        return {"error": f"the file is no workbook that can be read ({str(error)[:100]}): save it as CSV, or unpack it"}


if __name__ == "__main__":
    print(f"\n{json.dumps(_main(*sys.argv[1:]))}", file=sys.stderr)
