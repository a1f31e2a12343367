import base64
import json
import math
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from streamforecast_connectors.payloads import Decoder


@pytest.mark.parametrize("file", ["payloads.jsonl", "more_payloads.jsonl"])
def test_each_case_gives_its_expected_result(real_data, file):
    decoder = Decoder(timezone=ZoneInfo("Europe/Berlin"))
    cases = [json.loads(line) for line in (real_data / file).read_text(encoding="utf-8").splitlines()]
    assert cases
    for case in cases:
        payload = base64.b64decode(case["payload"]) if "encoding" in case else case["payload"].encode()
        decoded, expected = decoder.decode(case["topic"], payload, case["retained"]), case["expect"]
        if "ignored" in expected:
            assert decoded.ignored and not decoded.readings, case
            assert bool(decoded.offline) or "offline" not in expected["ignored"], case
            if file.startswith("more"):
                note = case["note"]
                assert decoded.offline == (note.removeprefix("offline: ") if note.startswith("offline") else None), case
                assert expected["ignored"].startswith(decoded.ignored), case
            continue
        reading, *others = decoded.readings
        assert [{"stream": other.stream, "readings": other.values} for other in others] == expected.get("also", [])
        assert reading.stream == expected.get("stream", reading.stream), case
        assert decoded.kinds == expected.get("kinds", decoded.kinds), case
        assert {name: value for name, value in reading.values.items() if not math.isnan(value)} == expected["readings"]
        assert reading.time == (expected["time"] and datetime.fromisoformat(expected["time"]).timestamp()), case
