import random

import pytest

import oceanhalo as oh
from oceanhalo.readers.text import read_text

ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", "utf-16-le", "utf-16-be"]
TITLES = ["", "°", "µm", "m³/s", "Höhe", "Größe in €", "\u201cpier\u201d \u20131", "# coding: cp437 é"]


def read(folder, data):
    (folder / "a").write_bytes(data)
    return read_text(folder / "a", 2**24, "Name another.")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_text_comes_back_as_it_was_written(tmp_path, encoding):
    chance = random.Random(0)
    for title in TITLES:
        for count in (0, 1, 7, 3000):
            lines = [f"{chance.uniform(-9, 9):.3f};{chance.randrange(99)}" for _ in range(count)]
            lines.insert(chance.choice([0, count // 3, count]), title)
            text = chance.choice(["\n", "\r\n", "\r"]).join(lines) + chance.choice(["", "\x1a"])
            assert read(tmp_path, ("\ufeff" * ("16" in encoding) + text).encode(encoding)) == "\n".join(lines)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_lone_sign_deep_in_a_large_file(tmp_path, encoding):
    text = "1 2 3\n" * 1_800_000 + "\u20134 °\n1 2 3"
    assert bool(read(tmp_path, text.encode(encoding)) == text)


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "cp1251", "cp850", "mac_roman"])
def test_a_title_in_another_code_page_spoils_no_number(tmp_path, encoding):
    title = "水深、潮位 глубина über Åland".encode(encoding, "ignore")
    assert read(tmp_path, title + b"\n0,1.5\n").split("\n")[1:] == ["0,1.5", ""]


@pytest.mark.parametrize("data", [b"PK\3\4\0\0", b"\x89PNG\r\n\x1a\n\0\0\0\r", bytes(range(256)), b"\xff\xfe1\0002"])
def test_other_bytes_are_not_text(tmp_path, data):
    with pytest.raises(oh.Error, match=r"not plain text\. Name another"):
        read(tmp_path, data)
