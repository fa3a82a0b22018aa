import pytest

import oceanhalo as oh


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0 0\n60 0.5\n120 0.25\n", {}),
        ("Time (min);Level [cm]\n2;25\n0;0\n1;40,0\n1;60,0\n1,5;\n", {}),
        ("level_mm,minutes\n0,0\n500,1\n250,2\n", {}),
        ("t,a,b (m above datum)\n0,9,0\n60,9,.5\n120,9,.25\n", {"column": "b"}),
        ("time (min),level (cm)\n------,-----\n# checked twice\n0,0\n1,50\n2,25\n", {}),
        ("time,level\n[min],[cm]\n0,0\n1,50\n2,25\n", {}),
        ("time,level\nmin,cm\n0,0\n1,50\n2,25\n", {}),
        (",level (cm)\n0,0\n60,50\n120,25\n", {}),
        ("t/ms,level/dm\n0,0\n6e4,5\n12e4,2.5\n", {}),
        ("t,dry,b,c\n0,,0,9\n60,,.5,9\n120,,.25,9\n", {"column": 3}),
        ("0,9,0\n1,9,50\n2,9,25\n", {"column": 3, "units": "cm", "time_units": "min"}),
    ],
)
def test_a_series_reads_alike_in_any_order_and_units(tmp_path, text, options):
    (tmp_path / "a").write_text(text)
    series = oh.read_series(tmp_path / "a", **options)
    assert series.times.tolist() == [0, 60, 120] and series.values == pytest.approx([0, 0.5, 0.25])
    assert series(90) == pytest.approx(0.375)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("t,a,b\n0,1,2\n1,2,3\n", ": t, a, b.*column="),
        ("t (weeks),a\n0,1\n1,2\n", "'weeks'.*time_units="),
        ("0,1\n,2\n3,4\n5,6\n", "line 2, has a value and no time"),
        ("day,hour,level\n1,0,1\n2,1,2\n", "several columns: day, hour"),
        ("0,1\n0,2\n", "fewer than two times"),
    ],
)
def test_a_doubtful_series_is_refused(tmp_path, text, phrase):
    (tmp_path / "a").write_text(text)
    with pytest.raises(oh.Error, match=phrase):
        oh.read_series(tmp_path / "a")
