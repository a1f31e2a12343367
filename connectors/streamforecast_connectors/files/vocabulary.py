"""What columns are commonly called. A name only ever counts together with what its column holds."""

import re

_ASIDE = re.compile(r"\(.*?\)|\[.*?\]")


def words_of(name: str) -> str:
    """ "Time (s)" as "time", "lastChanged" and "last_changed" as "last changed"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _ASIDE.sub(" ", name))
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


def _one_of(names: str) -> re.Pattern[str]:
    return re.compile("|".join(name.replace("_", " ?") for name in names.split()))


SECONDS_IN = {
    unit: seconds
    for seconds, units in {
        1e-9: "ns nanos nanoseconds",
        1e-6: "us µs μs micros microseconds",
        1e-3: "ms msec millis millitm millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
    }.items()
    for unit in units.split()
}
DATE = _one_of("date datum data fecha dato day tag jour 日期 日付 дата")
_TIME = (
    "time times time_stamp date_time ts epoch unix elapsed uptime zeit uhrzeit zeitstempel zeitpunkt temps heure "
    "horodatage tiempo hora tempo ora tijd tid czas čas aika время 时间 時間 時刻 日時 "
    "created_at recorded_at last_changed last_updated last_reported x_value millis micros seconds secs sec ms"
)
_BESIDE_TIME = "t in of utc gmt local unix posix epoch rel relative abs absolute sample system log device experiment"
_TIME_WORD = f"(?:{_one_of(_TIME).pattern}|{DATE.pattern})"
_BESIDE = f"(?:{_one_of(_BESIDE_TIME).pattern}|{'|'.join(SECONDS_IN)}|\\d+)"
TIME = re.compile(f"(?:{_BESIDE} ?){{0,2}}{_TIME_WORD}(?: ?(?:{_TIME_WORD}|{_BESIDE})){{0,4}}")
_WHEN = r"\b(ts|dt|clock|epoc|when|start|created|updated|received|logged)\b"
TIME_HINT = re.compile(f"time|stamp|epoch|date|datum|month|period|yyyy|^{TIME.pattern}$|{_WHEN}")
TIME_PARTS = {
    "year": _one_of("year yr yy yyyy jahr année año anno ano rok jaar"),
    "month": _one_of("month mo mon mm monat mois mes mese maand miesiąc månad"),
    "day": _one_of("day dd dy da tag jour día dia giorno dag dzień"),
    "day of year": _one_of("do_y day_of_year julian_day jday jd"),
    "hour": _one_of(
        "hour hr hh hour_ending stunde heure hora ora godzina uur hhmm hhmmss hour_minute hr_mi?n utc gmt [ecmph]st"
    ),
    "minute": _one_of("minute min mi mn mm minut[oa]? minuut"),
    "second": _one_of("second sec ss sekund[ea]? seconde segundo"),
}
END = re.compile(r"\b(end(ing|e)?|until|to|stop|bis|fin|tot|hasta)\b")
SLOT = _one_of("(settlement_|trading_|time_)?(period|interval|slot)(_(id|no|number))? ptu isp mtu hours? stunde")
CALENDAR = _one_of(
    "year month day hour minute hour_minute second do_y jday julian_day weekday day_of_(week|year|month)"
)
INDEX = _one_of(
    r"# n no nr num number id idx index row row_(id|no|number) line record rec recnbr record_(id|no|number) "
    r"entry entry_id seq sequence sample sample_(no|number|index) scan step unnamed_\d+ sr_no s_no "
    r".+\s(id|seq) (packet|sample|frame)_count(er)?"
)
VALUE = _one_of("(var_)?value values val state reading measurement result wert messwert valeur valor valore waarde")
# Those that name the quantity come first: they give a channel its name.
QUANTITY = _one_of(
    "field (entity|statistic|metric|var|variable|parameter|channel|tag|point|item|series|signal|sensor)(_(id|name))? "
    "ch name topic key quantity"
)
PLACE = _one_of(
    "(device|station|stn|node|machine|meter|site|location|room|host|asset|logger|probe|mote)(_(id|name|no))? "
    "(.*\\s)?id measurement mac address serial(_(no|number))? "
    "source type"
)
NUMBERED = re.compile(r"(.*\s|\w{4,})?(id|no|number|name)|serial|address")
LABEL = _one_of(
    "(record|row|array)_(type|indicator) interval(_(length|size))? intervall[eo]? intervalo r[eé]solution auflösung "
    "granularity satzart"
)
SERIAL = re.compile(r"(.*\s)?(serial|ean|mpan|nmi|nr|no|number)|.*nummer")
VAGUE = _one_of("name type source key item")
REMARK = _one_of("units? uom unit_of_measurement quality status flags? comments? notes? result")
QUALITY = _one_of("(opc_?)?quality(_(detail|code))? validity data_integrity status(_code)?")
SUMMARY = _one_of("(grand_)?totals? sum summe gesamt average avg mean mittelwert min max minimum maximum count std")
UNIT = re.compile(
    r"[\[(].*[\])]|.*[°%²³].*|\w{1,4}/\w{1,4}|deg ?\w?|degrees?|units?|-+|[mkMhµu]?(?:[smgVAWJNKCFlL]|Pa|Wh|Hz|bar|VA)"
    r"|psi|ppm|ppb|rpm|lux|lx|dB|sec|min|h|TS|RN|Avg|Smp|Min|Max|Tot|Std|[Vv]olts?|seconds?"
    r"|[ymdhsYMDHS]{2,4}([-/.: ][ymdhsYMDHS]+)+"
)


def opens_with_time(name: str) -> bool:
    """As "Time since start" and "Run 1: Time" do, and "Run time" does not."""
    return names_time(words_of(name.rpartition(":")[2]).partition(" ")[0])


def names_time(name: str) -> bool:
    return len(name) < 80 and TIME.fullmatch(words_of(name)) is not None


def names_quantity(name: str) -> bool:
    return QUANTITY.fullmatch(words_of(name)) is not None


def names_entity(name: str) -> bool:
    return names_quantity(name) or PLACE.fullmatch(words_of(name)) is not None
