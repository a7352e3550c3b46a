"""Where the studies write: tables between markers in RESULTS.md, and pictures in docs/img."""

import fcntl
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "bench" / "RESULTS.md"
PICTURES = ROOT / "docs" / "img"
# Of the study that this process runs: what it has written, and the tables that it had to generate.
published: list[str] = []
stand_ins: set[str] = set()


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(name: str, text: str) -> None:
    """Print `text`, and put it between `<!-- bench:name -->` and `<!-- /bench -->` on the page."""
    text += f"\n\nMeasured on {processor()}."
    if stand_ins:
        text += f" Generated rows stood in for {' and '.join(sorted(stand_ins))}."
    published.append(name)
    print(f"\n{name}\n{text}", flush=True)
    block = re.compile(rf"(<!-- bench:{re.escape(name)} -->\n).*?(<!-- /bench -->)", re.DOTALL)
    with PAGE.open("r+", encoding="utf-8") as page:
        fcntl.flock(page, fcntl.LOCK_EX)  # studies run side by side
        new, count = block.subn(lambda match: f"{match[1]}{text}\n{match[2]}", page.read())
        if not count:
            raise LookupError(f"{PAGE} lacks the marker <!-- bench:{name} -->")
        page.seek(0)
        page.write(new)
        page.truncate()


def save_picture(figure: Any, name: str) -> None:
    PICTURES.mkdir(exist_ok=True)
    figure.savefig(PICTURES / f"{name}.png", dpi=110, bbox_inches="tight")


def processor() -> str:
    from llvmlite import binding

    widest = "AVX-512" if binding.get_host_cpu_features().get("avx512f") else "no AVX-512"
    return f"{binding.get_host_cpu_name()} ({platform.machine()}, {widest})"
