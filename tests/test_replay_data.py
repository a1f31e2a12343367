from pathlib import Path

from replay_data import generate

FOLDER = Path(generate.__file__).parent


def test_the_script_gives_the_recordings_that_we_ship(tmp_path):
    generate.main(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in FOLDER.glob("*.csv")} - {
        "seattle_weather.csv"
    }
    for path in tmp_path.iterdir():
        assert path.read_text() == (FOLDER / path.name).read_text()


def test_the_readme_gives_each_recordings_length():
    readme = (FOLDER / "README.md").read_text(encoding="utf-8")
    for path in FOLDER.glob("*.csv"):
        assert f"| `{path.name}` | {len(path.read_text().splitlines()) - 1:,} |" in readme
