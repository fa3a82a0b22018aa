import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.readers import delimited, tables

VALUES = [[0.0, -1234.5], [0.5, 2.25], [10.0, 0.001]]
SAVED = {
    "plain": "t,eta\n0,-1234.5\n0.5,2.25\n10,1e-3\n",
    "spaces": "  t   eta\n 0  -1234.5\n0.5\t 2.25\n10 1.0D-03",
    "semicolons": "sep=;\r\nt;eta\r\n0;-1234,5\r\n0,5;2,25\r\n10;0,001\r\n",
    "spaces and decimal commas": "t eta\n0,0 -1234,5\n0,5 2,25\n10,0 0,001\n",
    "tabs and thousands": "t\teta\n0\t-1,234.5\n0.5\t2.25\n10\t0.001\n",
    "quoted": '"t","eta"\n"0","-1.234,5"\n"0,5","2,25"\n"10","0,001"\n',
    "titled": "\ufeff2010\nGauge 5, run 3\n\nt, eta\n0, -1234.5\n,\n\n0.5, 2.25\n# a gap\n10, .001\nEnd of data\n",
    "empty columns": ",t,eta,\n,0,\u22121234.5,\n,0.5,2.25,\n,t,eta,\n,10,+0.001,\n",
    "columns of words": "site,t,eta,note\npier,0,-1234.5,checked\npier,0.5,2.25,\npier,10,0.001,good one\n",
    "commented header": "# made by hand\n# t eta\n0 -1234.5  # first\n0.5 2.25\r10 0.001\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, name, encoding):
    (tmp_path / "a").write_bytes(SAVED[name].encode(encoding))
    table = tables.read_table(tmp_path / "a")
    assert table.values.tolist() == VALUES and table.names == ["t", "eta"]


def test_units_stay_with_their_names_and_gaps_are_nan(tmp_path):
    (tmp_path / "a").write_text("time (min) level [cm]\n1 NaN\n\n3 2\n")
    table = tables.read_table(tmp_path / "a")
    assert table.names == ["time (min)", "level [cm]"] and table.lines.tolist() == [2, 4]
    np.testing.assert_array_equal(table.values, [[1, np.nan], [3, 2]])


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("t,eta\n0,1.O\n1,2\n2,3\n", "line 2: '1.O' is not a number"),
        ("t,eta\nabout 0,1\n1,2\n2,3\n", "line 2: 'about 0' is not a number"),
        ("t,eta\n#VALUE!,1\n1,2\n2,3\n", "line 2: '#VALUE!' is not a number"),
        ("0,1\n1,2\n2,3,4\n3,4\n", "line 3, has 3 cells"),
        ("0 1 2\n1 2 3\n2 3\n", "line 3, has 2 cells"),
        ("0;1,234\n1;2,345\n", "line 1: .* decimals or thousands"),
        ("t,eta\n2010-02-27 06:34,1\n2010-02-27 06:35,2\n", "line 2: '2010-02-27 06:34' is not a number"),
        ("t,eta\n0,1\n1,2\nTotal,3\n", "line 4: 'Total'"),
        ("t,eta\n", "no rows of numbers"),
        ("PK\x03\x04\0\0", "not plain text"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(tmp_path, text, phrase):
    (tmp_path / "a").write_text(text)
    with pytest.raises(oh.Error, match=phrase):
        tables.read_table(tmp_path / "a")


def test_a_huge_table_is_refused_unread(tmp_path):
    with open(tmp_path / "a", "wb") as file:
        file.truncate(delimited.MOST_BYTES + 1)
    with pytest.raises(oh.Error, match="limit of 256 MiB"):
        tables.read_table(tmp_path / "a")


def test_a_file_of_nothing_but_notes_is_refused(tmp_path):
    (tmp_path / "a.prj").write_text("Projection    UTM\nZone          10\nDatum  NAD83\nUnits METERS\nParameters\n")
    with pytest.raises(oh.Error, match="text among its numbers, as on line 2"):
        tables.read_table(tmp_path / "a.prj")
