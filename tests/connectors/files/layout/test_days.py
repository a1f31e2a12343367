"""A day on each line, with a column for each time of day."""

import pytest

pytestmark = pytest.mark.usefixtures("machine_zone")


def days(slots, before="2024-02-0{day}", after="", offset=0):
    rows = (",".join(f"{offset + (day - 1) * slots + slot}.5" for slot in range(slots)) for day in (1, 2, 3))
    return "".join(f"{before.format(day=day)},{row}{after}\n" for day, row in enumerate(rows, 1))


@pytest.mark.parametrize(
    ("names", "first"),
    [
        ([f"{hour:02}:00" for hour in range(24)], "00:00"),
        ([f"{hour}:00 - {hour + 1}:00" for hour in range(24)], "00:00"),
        ([f"{(hour + 1) % 24:02}:00" for hour in range(24)], "01:00"),
        ([f"HE{hour + 1}" for hour in range(24)], "00:00"),
        ([f"{hour}-{hour + 1}" for hour in range(24)], "00:00"),
    ],
)
def test_hours_along_the_header(read_table, names, first):
    table = read_table(f"Date,{','.join(names)},Total\n" + days(24, after=",99"))
    assert (table.times[0][:16], table.rows) == (f"2024-02-01T{first}", [[slot + 0.5] for slot in range(72)])
    assert table.readings[-1].time - table.readings[0].time == 71 * 3600


def test_numbered_channels_stay_channels(read_table):
    assert len(read_table(f"date,{','.join(f'ch{n}' for n in range(24))}\n" + days(24)).channels) == 24
    assert len(read_table(days(24), time=("1",)).channels) == 24
    assert "--time" in read_table(days(24)).warnings


def test_a_column_that_names_the_meter(read_table):
    header = f"Meter,Date,{','.join(f'{hour}:00' for hour in range(24))}\n"
    table = read_table(header + days(24, "x,2024-02-0{day}") + days(24, "y,2024-02-0{day}", offset=100))
    assert table.readings[30].values == {"x": 30.5, "y": 130.5}


def test_nem12_registers(read_table):
    def register(name, offset):
        return f"200,N1,E1B1,{name},{name},,7,KWH,15,\n" + days(96, "300,2024020{day}", ",A,,,20240301030000,", offset)

    table = read_table(f"100,NEM12,202403010300,X,Y\n{register('E1', 0)}400,1,96,A,,\n{register('B1', 1000)}900\n")
    assert (len(table.rows), table.times[97]) == (288, "2024-02-02T00:15:00+00:00")
    assert table.readings[97].values == {"N1/E1": 97.5, "N1/B1": 1097.5}
