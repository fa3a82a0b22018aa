"""Dated tables, as agencies, loggers, spreadsheets and pandas write them."""

import datetime

import numpy as np
import pandas
import pytest

import oceanhalo as oh
from tests.support import launch, outside

START = "2031-07-13 23:00"
SECONDS, LEVELS = [1800, 3600, 54000], [0.5, -1.25, 2.0]
DATES = [datetime.datetime(2031, 7, 13, 23) + datetime.timedelta(seconds=each) for each in SECONDS]
FOOT = 0.3048


@pytest.fixture(autouse=True)
def with_notes(monkeypatch, nothing_said_yet):
    monkeypatch.delenv("OCEANHALO_QUIET", raising=False)


@pytest.fixture
def read(tmp_path):
    def reader(text, **options):
        (tmp_path / "a").write_text(text)
        return oh.read_series(tmp_path / "a", **options)

    return reader


def table(header, row, ahead=0, scale=1):
    """`row` is for strftime, with {} for the value, in a zone that is so many hours ahead."""
    local = (date + datetime.timedelta(hours=ahead) for date in DATES)
    rows = (date.strftime(row).format(f"{level * scale:.12g}") for date, level in zip(local, LEVELS, strict=True))
    return "\n".join([header, *rows, ""])


TABLES = {
    "iso": table("time,level", "%Y-%m-%dT%H:%M:%S,{}"),
    "no header": table("", "%Y-%m-%d %H:%M {}"),
    "a number for a heading": table("time,42", "%Y-%m-%dT%H:%M:%S.000Z,{}"),
    "offset": table(",0", "%Y-%m-%d %H:%M:%S-03:30,{}", -3.5),
    "offset after a space": table("date time level", "%Y-%m-%d %H:%M:%S +0200 {}", 2),
    "zone after a space": table("", "%Y-%m-%d %H:%M CEST {}", 2),
    "zone in the cell": table("when,level", "%Y-%m-%d %H:%M UTC+1,{}", 1),
    "zone in the heading": table("time (UTC-5),level", "%Y/%m/%d %H:%M,{}", -5),
    "zone in a name": table("time_edt,level", "%Y/%m/%d %H:%M,{}", -4),
    "full-width brackets": table("time,level\uff08cm\uff09", "%F %R,{}", scale=100),
    "zone above": table("# Time zone: JST\ntime,level", "%Y/%m/%d %H:%M,{}", 9),
    "german": table("Datum;Uhrzeit;Pegel [cm]", "%d.%m.%Y;%H:%M;{},0", scale=100),
    "spaces and decimal commas": "Datum Zeit W\n13.07.2031 23:30 0,5\n14.07.2031 00:00 -1,25\n14.07.2031 14:00 2\n",
    "finnish": table("aika;taso", "%-d.%-m.%Y %-H.%M;{}"),
    "british": table("Date,Level", "%d/%m/%y %H:%M,{}"),
    "american": table("Date,Level", "%-m/%-d/%Y %-I:%M %p,{}"),
    "american, spaces": table("Date Time Level", "%m/%d/%Y %I:%M:%S %p {}"),
    "a column of AM and PM": table("Date,Time,Half,Level", "%m/%d/%Y,%I:%M,%p,{}"),
    "month's name": table("date level", "%d %B %Y %H:%M {}"),
    "month's name first": table("date,level", '"%b %d, %Y %I:%M %p",{}'),
    "month's name, short year": table("date\tlevel", "%d-%b-%y %H:%M\t{}"),
    "mail": table("date,level", '"%a, %d %b %Y %H:%M:%S GMT",{}'),
    "time before day": table("date,level", "%H:%M %d/%m/%Y,{}"),
    "value first": table("level,time", "{},%Y-%m-%d %H:%M"),
    "heading of several words": table("Date Time Water Level (ft)", "%Y-%m-%d %H:%M {}", scale=1 / FOOT),
    "one heading over two": table("datetime level_cm", "%Y-%m-%d %H:%M {}", scale=100),
    "titles": table("Exported 2031-08-01 09:00\nPier,2031-08-01\n\ntime,level", "%F %R,{}") + "End of data\n",
    "a title like a header": table("Time series,Pier\nwhen,level (cm)", "%F %R,{}", scale=100),
    "packed": table("", "%Y%m%d%H%M {}"),
    "packed, with seconds": table("station,time,level", "8518750,%Y%m%d%H%M%S,{}"),
    "packed, as floats": table("", "%Y%m%d%H%M.0 {}"),
    "packed, with T": table("", "%Y%m%dT%H%M%SZ,{}"),
    "packed, in two": table("", "%Y%m%d %H%M {}"),
    "packed, in two in a cell": table("time,level", "%Y%m%d %H%M,{}"),
    "packed, zeros lost": table("date,time,level", "%Y%m%d,%-H%M,{}"),
    "columns": table("year,month,day,hour,minute,level", "%Y,%-m,%-d,%-H,%-M,{}"),
    "columns in another order": table("level;Tag;Monat;Jahr;Stunde;Minute", "{};%d;%m;%Y;%H;%M"),
    "columns, month by name": table("year,month,day,time,level", "%Y,%B,%d,%H:%M,{}"),
    "columns, short year": table("YY MM DD hh mm level", "%y %m %d %H %M {}"),
    "columns, no header": table("", "%Y %m %d %H %M %S {}"),
    "columns, year last": table("", "%d %m %Y %H %M {}"),
    "day and columns": table("date,hour,minute,level", "%Y-%m-%d,%H,%M,{}"),
    "day of the year": table("year,doy,hhmm,level", "%Y,%j,%H%M,{}"),
    "day of the year, no header": table("", "%Y %j %H %M {}"),
    "seconds of the day": "date,time (s),level\n2031-07-13,84600,.5\n2031-07-14,0,-1.25\n2031-07-14,50400,2\n",
    "24:00": "date,time,level\n2031-07-13,23:30,.5\n2031-07-13,24:00,-1.25\n2031-07-14,14:00,2\n",
    "hour 24": "year,month,day,hour,level\n2031,7,13,23.5,.5\n2031,7,13,24,-1.25\n2031,7,14,14,2\n",
    "NDBC": table("#YY  MM DD hh mm ss T   HEIGHT\n#yr  mo dy hr mn  s -       cm", "%Y %m %d %H %M %S 1 {}", scale=100)
    + "2031 07 14 15 00 00 1 9999.000\n2031 07 14 16 00 00 1 MM\n",
    "CO-OPS": table(
        "Date Time, Water Level, Sigma, O or I (for verified), F, R, L, Quality ", "%F %R,{},.01,0,0,0,0,v"
    ),
    "CO-OPS page": table(
        '"Date","Time (GMT)","Preliminary (ft)","Verified (ft)"', '"%Y/%m/%d","%R","-","{}"', 0, 1 / FOOT
    ),
    "USGS": table(
        "# 7 00060 Discharge\nagency_cd\tsite_no\tdatetime\ttz_cd\t7_00060\t7_00060_cd\n5s\t15s\t20d\t6s\t14n\t10s",
        "USGS\t01234567\t%F %R\tCST\t{}\tA:[91]",
        -6,
        FOOT**-3,
    )
    + "USGS\t01234567\t2031-07-15 00:00\tCST\tIce\tP\n",
    "USGS, by description": table(
        "#  7  62620  Estuary elevation above NAVD 1988, feet\ndatetime\t7_62620\n20d\t14n", "%F %R\t{}", 0, 1 / FOOT
    ),
    "ERDDAP": table("time,sea_level,uhslc_id\nUTC,millimeters,", "%FT%TZ,{},57", scale=1000),
    "logger": table(
        '"TOA5","Pier","CR1000"\n"TIMESTAMP","RECORD","Level"\n"TS","RN","cm"\n"","","Avg"', '"%F %T",%H,{}', 0, 100
    ),
    "BODC": table(
        "Port:  P038\nStart Date:  01JAN2031-00.00.00\nEnd Date:  31DEC2031-23.45.00\n"
        " Cycle    Date      Time    ASLVBG02\nNumber yyyy mm dd hh mi ssf         f",
        "   %H) %Y/%m/%d %T    {}T",
    )
    + "   15) 2031/07/14 15:00:00  -99.000N\n   16) 2031/07/14 16:00:00  7.5M\n",
    "Rijkswaterstaat": table(
        "MEETPUNT_IDENTIFICATIE;EENHEID_CODE;WAARNEMINGDATUM;WAARNEMINGTIJD (MET/CET);NUMERIEKEWAARDE;EPSG;X;Y",
        "Hoek van Holland;cm;%d-%m-%Y;%T;{};25831;576917,669;5759136,158",
        1,
        100,
    )
    + "Hoek van Holland;cm;15-07-2031;00:00:00;999999999;25831;576917,669;5759136,158\n",
}


@pytest.mark.parametrize("name", TABLES)
def test_a_dated_table_reads_alike_however_it_is_written(read, name, capsys):
    series = read(TABLES[name], start_date=START)
    assert series.times.tolist() == SECONDS and series.values == pytest.approx(LEVELS, rel=1e-10)
    assert "warning" not in capsys.readouterr().err
    assert read(TABLES[name]).times.tolist() == [0, 1800, 52200]


@pytest.mark.parametrize(
    "write",
    [
        lambda frame: frame.to_csv(),
        lambda frame: frame.rename_axis("time").reset_index().to_csv(),
        lambda frame: frame.tz_localize("UTC").tz_convert("Asia/Kolkata").to_csv(sep=";", decimal=","),
        lambda frame: (frame * 100).set_axis([["level"], ["cm"]], axis=1).to_csv(),
        lambda frame: (frame * 100).set_axis([["level"], ["cm"]], axis=1).rename_axis("time").to_csv(),
        lambda frame: frame[::-1].to_csv(sep=" "),
        lambda frame: frame.to_csv(date_format="%Y%m%d%H%M"),
        lambda frame: (frame * 100).set_axis(["level_cm"], axis=1).to_string(),
    ],
)
def test_what_pandas_writes(read, write):
    series = read(write(pandas.DataFrame({"level": LEVELS}, pandas.DatetimeIndex(DATES))), start_date=START)
    assert (series.times.tolist(), series.values.tolist()) == (SECONDS, LEVELS)


@pytest.mark.parametrize(
    ("text", "options", "days"),
    [
        ("date,q\n01.02.2031,1\n02.02.2031,2\n", {}, [31, 32]),
        ("date,q\n01/02/2031,1\n02/02/2031,2\n", {"day_first": True}, [31, 32]),
        ("date,q\n01/02/2031,1\n02/02/2031,2\n", {"day_first": False}, [1, 32]),
        ("date (dd/mm/yyyy),q\n01/02/2031,1\n02/02/2031,2\n", {}, [31, 32]),
        ("date,q\n20310131,1\n20310201,2\n", {}, [30, 31]),
        ("2031010100 1\n2031010112 2\n", {}, [0, 0.5]),
        ("2.031010100e+09 1\n2.031010112e+09 2\n", {}, [0, 0.5]),
        ("2031,1,1,0,1263\n2031,1,1,6,-32767\n2031,1,1,12,1411\n", {}, [0, 0.5]),
        ("month,level\n2031-02,1\n2031-03,2\n", {}, [31, 59]),
        ("date,time,q\n2031-01-01,6.00,1\n2031-01-01,7.50,2\n", {}, [0.25, 7.5 / 24]),
        ("date,time,q\n2031-01-01,6.50,1\n2031-01-01,7.50,2\n", {}, [410 / 1440, 470 / 1440]),
        ("date,time,q,half\n2031-01-01,6:00,1,AM\n2031-01-01,6:00,2,PM\n", {}, [0.25, 0.75]),
        ("# STN,YYYYMMDD,H,P\n235,20310101,6,1\n235,20310101,24,2\n", {"column": "P"}, [0.25, 1]),
        ("# Time zone: Etc/GMT+6\nt,q\n2031-01-01 00:00,1\n2031-01-01 06:00,2\n", {}, [0.25, 0.5]),
        ("# TZ: UTC-6\nt,q\n2031-01-01 00:00,1\n2031-01-01 06:00,2\n", {}, [0.25, 0.5]),
        ("Time (UTC+5.5),q\n2031-01-01 05:30,1\n2031-01-01 11:30,2\n", {}, [0, 0.25]),
        ("t,zone,q\n2031-01-01 04:00,PST,1\n2031-01-01 10:00,PST,2\n", {}, [0.5, 0.75]),
        ("year,level\n2031,1\n2032,2\n", {}, [0, 365]),
        ("year,level\n2031.2,1\n2032.5,2\n", {}, [73, 365 + 183]),
        ("year,month,level\n2031,2,1\n2031,3,2\n", {}, [31, 59]),
        ("year,day,level\n2031,1.5,1\n2031,60,2\n", {}, [0.5, 59]),
        ("date,level\n47849,1\n47849.5,2\n", {"time_units": "days since 1899-12-30"}, [0, 0.5]),
        ("time (days since 2031-01-03),level\n0,1\n1,2\n", {}, [2, 3]),
        ("t,q\n2031-01-01 06:00 IST,1\n2031-01-01 18:00 IST,2\n", {"time_zone": "+06:00"}, [0, 0.5]),
    ],
)
def test_days_months_and_years(read, text, options, days):
    assert read(text, start_date="2031-01-01", **options).times / 86400 == pytest.approx(days, abs=1e-9)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("zoned", [True, False])
def test_the_hour_that_comes_twice_is_two_hours(read, zoned, order):
    clocks = ["00:30\tEDT", "01:00\tEDT", "01:30\tEDT", "01:00\tEST", "01:30\tEST", "02:00\tEST"]
    rows = [f"2031-11-02 {clock if zoned else clock[:5]}\t{n}" for n, clock in enumerate(clocks)][::order]
    header, options = ("datetime\ttz_cd\tq", {}) if zoned else ("datetime\tq", {"time_zone": "America/New_York"})
    series = read("\n".join([header, *rows]), start_date="2031-11-02 04:30", **options)
    assert (series.times / 1800).tolist() == series.values.tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("text", "options", "phrase"),
    [
        (
            "d,q\n1/2/2031 3:00 PM,1\n1/3/2031 3:00 PM,2\n",
            {},
            "line 2: day and month.*2031-02-01 or 2031-01-02.*day_first",
        ),
        ("d,q\n13/02/2031,1\n02/14/2031,2\n15/02/2031,2\n", {}, "line 3: there is no date '02/14/2031'"),
        ("d,q\n13/02/2031,1\n14/02/2031,2\n", {"day_first": False}, "line 2: there is no date.*day_first=False"),
        ("d,q\n24-01-15,1\n24-01-16,2\n", {}, "may be first or last"),
        ("d,q\n2031-02-28,1\n2031-02-30,2\n", {}, "line 3: there is no date"),
        ("d,q\n2031-02-1l,1\n2031-02-02,2\n2031-02-03,2\n", {}, "line 2: '2031-02-1l' is not a date"),
        ("d,q\n2031-02-01 25:00,1\n2031-02-02 01:00,2\n", {}, "line 2: .* is not a date"),
        ("d,q\n2031-02-01,1.O\n2031-02-02,2\n", {}, "line 2: '1.O' is not a number"),
        ("d,q\n2031-02-01,1\n,2\n2031-02-03,2\n2031-02-04,2\n", {}, "line 3: '' is not a date"),
        ("d,q\n2031-02-01,1\n2031-02-02,2,5\n2031-02-03,2\n2031-02-04,2\n", {}, "line 3, has 3 cells"),
        ("203102010000 1\n203102010100 1\n203113010000 2\n", {}, "line 3: there is no date"),
        ("203102010000,1.O\n203102010100,1\n203102010200,2\n", {}, "line 1: '1.O' is not a number"),
        ("Time (WIB),q\n2031-02-01 01:00,1\n2031-02-01 02:00,2\n", {}, "'WIB'.*time_zone="),
        ("year,doy,q\n2031,365,1\n2031,366,2\n", {}, "line 3: '366' is no date's day of the year"),
        ("t,q\n2031-02-01 01:00 CST,1\n2031-02-01 02:00 CST,2\n", {}, "'CST' is unknown or ambiguous.*time_zone="),
        ("Time (LST/LDT),q\n2031-02-01 01:00,1\n2031-02-01 02:00,2\n", {}, "'LST/LDT'.*time_zone="),
        ("t,q\n2031-02-01 01:00+02:00,1\n2031-02-01 02:00,2\n", {}, "line 3: this date has no time zone"),
        ("t,q\n2031-03-30 01:30,1\n2031-03-30 02:30,2\n", {"time_zone": "Europe/Paris"}, "line 3: the clocks changed"),
        ("t,q\n2031-02-01,1\n2031-02-02,2\n", {"time_zone": "Paris"}, "time_zone must name one zone"),
        ("t,a,b\n2031-02-01,1,2\n2031-02-02,2,3\n", {}, r"columns \[2, 3\]: a, b.*column="),
        ("t,a,b\n2031-02-01,-,2\n2031-02-02,-,3\n", {"column": "a"}, "no numbers under a"),
        ("t,value,quality\n2031-02-01,Ice,2\n2031-02-02,,3\n", {}, "no numbers under value"),
        ("t,Station level (m),temp\n2031-02-01,1,2\n2031-02-02,2,3\n", {}, "column="),
        ("t,Equalised,L\n2031-02-01,1,2.5\n2031-02-02,2,3.5\n", {}, "column="),
        ("t,a,unit\n2031-02-01,1,cm\n2031-02-02,2,m3/s\n", {}, "rows in cm and m3/s"),
        ("year,q\n0,1\n1,2\n", {}, "'year', which are no dates"),
        ("month,q\n1,1\n2,2\n", {}, "'month', which are no dates"),
        ("time (years),q\n1,1\n2,2\n", {}, "'years', which is no time"),
        ("2031 1 0.5\n2031 2 0.7\n", {}, "seems to have dates"),
    ],
)
def test_a_doubtful_date_is_refused(read, text, options, phrase):
    with pytest.raises(oh.Error, match=phrase):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "times", "warning"),
    [
        ("20310160 1\n20310220 2\n20310280 3\n", {}, [20310160, 20310220, 20310280], ""),
        ("time (s),q\n20310101,1\n20310102,2\n", {"start_date": START}, [20310101, 20310102], ""),
        ("203101010000 1\n203101010100 2\n", {"time_units": "s"}, [203101010000, 203101010100], ""),
        ("1900 1 2 3\n2000 1 2 3\n2100 1 2 3\n", {"column": 4}, [1900, 2000, 2100], ""),
        ("t,p\n0,20310101\n1,20310102\n", {}, [0, 1], ""),
        ("t,yy,mm\n0,1,2\n1,2,3\n", {"column": "yy"}, [0, 1], ""),
        ("t,yy,mm,dd,q\n0,31,1,1,5\n60,31,1,1,6\n", {"column": "q"}, [0, 60], ""),
        ("# made on 2031-01-01\n0 1  # 2031-01-01\n1 2  # 2031-01-02\n", {}, [0, 1], ""),
        ("20310110 1\n20310120 2\n20310130 3\n", {}, [20310110, 20310120, 20310130], "may be dates"),
        ("MJD,q\n62867,1\n62867.5,2\n", {}, [62867, 62867.5], "days since 1858-11-17"),
        ("time,level_ft_navd88\n0,1\n60,2\n", {}, [0, 60], "'ft'"),
        ("time,Q m3/h\n0,1\n60,2\n", {}, [0, 60], "'m3/h'"),
        ("2001 1\n2002 2\n", {}, [2001, 2002], 'head the column "year"'),
        ("time,q\n47849,1\n47849.5,2\n", {}, [47849, 47849.5], "days since 1899-12-30"),
        ("31 1 1 0 5\n31 1 1 1 5\n32 1 1 0 6\n32 1 1 1 6\n", {"column": 5}, [31, 32], "4 rows at only 2 times"),
        ("0 1\n1 -9999\n2 3\n", {}, [0, 1, 2], "missing=-9999"),
        ("0 1\n1 -9999\n2 3\n", {"missing": -9999}, [0, 2], ""),
    ],
)
def test_seconds_stay_seconds_with_a_warning_where_they_may_not_be(read, capsys, text, options, times, warning):
    series = read(text, **options)
    assert series.times.tolist() == times and series(times[0]) == series.values[0]
    said = capsys.readouterr().err
    assert warning in said and ("warning" in said) == bool(warning)


def test_a_table_with_seconds_and_dates_counts_its_seconds_unless_given_a_start(read):
    text = "time (s),date (UTC),eta (m)\n0,2031-07-13T23:30:00,1\n60,2031-07-13T23:31:00,2\n"
    assert read(text)(30) == 1.5 and read(text, start_date=START).times.tolist() == [1800, 1860]


def test_a_true_value_is_not_taken_for_a_marker(read):
    pressures = "#YY MM DD hh PRES\n#yr mo dy hr hPa\n2031 1 1 0 1004\n2031 1 1 1 999.0\n2031 1 1 2 9999.0\n"
    assert read(pressures).values.tolist() == [100400, 99900]
    assert read("date,q\n2031-01-01,9500\n2031-01-02,9999\n").values.tolist() == [9500, 9999]


def test_a_comma_after_a_day_and_a_space_may_be_a_decimal_one(read):
    assert read("2031-01-01 1,5\n2031-01-02 12,25\n").values.tolist() == [1.5, 12.25]
    assert read("2031-01-01 00,5\n2031-01-01 06,25\n").times.tolist() == [0, 6 * 3600]


def test_a_unit_that_only_a_title_has_is_warned_of(read, capsys):
    read("Stage in feet\ndate,stage\n2031-01-01,1\n2031-01-02,2\n")
    assert "warning: Column 2" in capsys.readouterr().err


def test_a_real_buoy_shows_the_crest_of_its_detided_copy():
    raw = oh.read_series(outside.data("records/dart_21418.txt"), start_date="2011-03-11 05:46:24")
    detided = oh.read_series(outside.data("records/dart_21418_notide.txt"))
    assert raw.times[raw.values.argmax()] == pytest.approx(detided.times[detided.values.argmax()], abs=1e-6)
    assert raw.values.max() - raw(0) == pytest.approx(detided.values.max(), abs=0.1)
    assert raw.times[-1] - raw.times[0] == 4 * 86400 - 900


def test_a_real_discharge():
    river = oh.read_series(outside.data("records/sfincs_discharge.csv"), start_date="2010-02-01")
    assert (river.times.tolist(), river.values.tolist()) == ([0, 43200, 86400], [2, 5, 2])


def test_a_table_of_seconds_in_usual_units_needs_no_heavy_library(tmp_path):
    (tmp_path / "a").write_text("time (min),level (ft)\n0,1\n1,2\n")
    read = f"import sys, oceanhalo as oh; oh.Driven(oh.read_series({str(tmp_path / 'a')!r}))"
    launch.succeed("-c", f"{read}; assert not {{'pandas', 'pint'}} & set(sys.modules)")


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        np.array(DATES, "datetime64[ns]"),
        np.array(DATES, "datetime64[m]"),
        pandas.DatetimeIndex(DATES, tz="UTC").tz_convert("Asia/Tokyo"),
        pandas.Series(DATES),
        [date.isoformat() for date in DATES],
    ],
)
def test_a_series_takes_dates(times):
    assert oh.Series(times, LEVELS, start_date=START).times.tolist() == SECONDS
    with pytest.raises(oh.Error, match=r"has dates, from 2031-07-13 23:30:00 UTC.*Give start_date"):
        oh.Series(times, LEVELS)(0.0)


def test_a_series_takes_durations_and_no_missing_date():
    assert oh.Series(np.array([0, 2], "timedelta64[m]"), [0, 1])(30) == 0.25
    with pytest.raises(oh.Error, match="finite numbers or dates"):
        oh.Series(np.array(["2031-01-01", "2031-01-02", "NaT"], "datetime64[s]"), [0, 1, 2])


@pytest.mark.parametrize("marker", ["999", "99.99", "-99", "-9999.99", "-999.999", "9.969e36"])
def test_a_row_of_nines_far_from_the_values_is_a_gap(read, marker):
    assert read(f"date,level (m)\n2031-01-01,1\n2031-01-02,{marker}\n2031-01-03,-2\n").values.tolist() == [1, -2]


def test_one_that_is_near_them_is_kept_with_a_warning(read, capsys):
    assert read("date,level (cm)\n2031-01-01,50\n2031-01-02,-99\n2031-01-03,-35\n").values.min() == -0.99
    assert "missing=-99" in capsys.readouterr().err


def test_masked_values_are_gaps():
    assert oh.Series([0, 1, 2], np.ma.masked_equal([1, -999, 3], -999))(1) == 2


@pytest.mark.parametrize("head", ["Time HKT,q", "# Pacific Standard Time\nt,q", "Date (Eastern),q", "Time (+10),q"])
def test_words_that_suggest_a_zone_are_warned_of(read, capsys, head):
    read(f"{head}\n2031-01-01 00:00,1\n2031-01-01 06:00,2\n")
    assert "are taken as UTC, though" in capsys.readouterr().err


def test_a_real_storms_track_keeps_its_short_rows():
    pressure = oh.read_series(outside.data("records/atcf_ike.txt"), column=10, units="mb", start_date="2008-09-01")
    assert (pressure.times[0], pressure.values[0], pressure.values.min()) == (6 * 3600, 100600, 93500)
