from pathlib import Path

ROOT = Path(__file__).parents[1]
FORMAT_1 = ROOT / "tests/migrations/format1"
