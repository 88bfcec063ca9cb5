"""Writes made-up accounts as fixed-width text: `python accounts.py FILE`."""

import random
import sys
from pathlib import Path

ROWS = 3000
RISK_BY_CITY = {"Lisbon": -1.0, "Malmö": 0.0, "São Paulo": 1.0}
WILD_BALANCE = 99_999_999.0


def write_accounts(path: Path) -> None:
    draw = random.Random(0)
    lines = []
    for number in range(ROWS):
        city = draw.choice(list(RISK_BY_CITY))
        balance = draw.gauss(1000, 300)
        months = draw.randrange(1, 60)
        risk = RISK_BY_CITY[city] - (balance - 1000) / 150 - (months - 30) / 30
        closed = "yes" if risk + draw.gauss(0, 1) > 0 else "no"
        if number % 200 == 0:
            balance = WILD_BALANCE
        lines.append(f"{number:<6}{city:<12}{balance:<12.2f}{months:<4}{closed:<4}\n")
    path.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    write_accounts(Path(sys.argv[1]))
