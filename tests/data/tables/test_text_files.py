"""Delimited text in the forms that people save it."""

import gzip
import io
import sys

import polars as pl
import pytest

from kithrec.data.tables import Source, delimited, read_ids, read_interactions, read_pairs, read_trust
from kithrec.errors import InputError

CLEAN = "user,item,rating\nJosé,heat,4.5\nanna,alien,3\n"
ROWS = [("José", "heat", 4.5), ("anna", "alien", 3.0)]

FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "runs of spaces": "  user   item rating\nJosé \t heat   4.5  \r\n anna alien 3",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "no header": "José,heat,4.5\nanna,alien,3\n",
    "no header, semicolons": "José;heat;4,5\nanna;alien;3,0\n",
    "no header, spaces": "José heat 4,5\nanna alien 3,0\n",
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": "user,item,rating\r\nJosé,heat,4.5\ranna,alien,3\n",
    "all quoted": '"user","item","rating"\n"José","heat","4.5"\n"anna","alien","3"',
    "padded quotes": 'user, item, rating\n"José" , "heat", 4.5\n anna,alien\xa0,3\n',
    "blank rows": "\n" + CLEAN.replace("\nanna", "\n\n,,\n  \n , , \nanna") + "\n,,\n",
    "title": "Ratings, spring\nby: the club\n\n" + CLEAN,
    "title that is a known name": "Ratings\n" + CLEAN.replace(",", ";"),
    "details above": "User,admin\nExported,2024-01-01\n,,\n" + CLEAN,
    "title of known words": "Movie ratings, user survey\n" + CLEAN,
    "title and no header": "User ratings\nJosé,heat,4.5\nanna,alien,3\n",
    "comments": "# Source: a club\n# Exported: today\n" + CLEAN,
    "header as a comment": "# item user rating\nheat José 4.5\nalien anna 3\n",
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "other names and order": "Stars,MOVIE_ID, userId \n4.5,heat,José\n3,alien,anna\n",
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "trailing separators": "user,item,rating\nJosé,heat,4.5,\nanna,alien,3,,\n",
    "typed header": CLEAN.replace("user,item,rating", "user_id:token,item_id:token,rating:float"),
    "index of a frame": ",user,item,rating\n0,José,heat,4.5\n1,anna,alien,3\n",
    "totals": CLEAN + "Total,,7.5\nAverage,,3.75\n",
    "two files joined": CLEAN.replace("\nanna", "\nuser,item,rating\nanna"),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": '{"user":"José","item":"heat","rating":4.5}\n\n{"rating":3,"item":"alien","user":"anna"}\n',
    "json": '[{"user":"José","item":"heat","rating":4.5},\n{"user":"anna","item":"alien","rating":"3"}]',
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(saved, form):
    assert read_interactions(saved(FORMS[form])).frame.rows() == ROWS


@pytest.mark.parametrize("form", ["title", "totals", "no header", "two files joined", "blank rows", "comments"])
def test_what_is_skipped_or_assumed_is_noted(saved, form):
    assert read_interactions(saved(FORMS[form])).notes
    assert not read_interactions(saved(CLEAN)).notes


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    table = read_interactions("-")
    assert (table.name, table.frame.rows()) == ("standard input", ROWS)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_an_encoding_is_named_and_never_guessed(saved, encoding):
    path = saved(CLEAN.encode(encoding))
    with pytest.raises(InputError, match=r"table.csv, line [12]: .*--encoding"):
        read_interactions(path)
    assert read_interactions(Source(path, encoding=encoding)).frame.rows() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("who,item\na,b\n", "no user column among 'who', 'item'.*--columns user="),
        ("user,movie_id,product_id\na,b,c\n", "'movie_id', 'product_id' may be the item"),
        ("user,item,rating,rating\na,b,1,2\n", "may be the rating"),
        ("Title\n\nuser,item,rating\na,b,4\n\nc,d,good\n", "line 6: 'good' in column 'rating' is not a number"),
        ('user,item,rating,review\na,b,4,"one\ntwo"\nc,d,inf,\n', "line 4: 'inf'"),
        ("user,item,rating\na,b,4\nc,d,\n", "line 3: the row has no rating; --skip-incomplete"),
        ("user,item,rating\na,b,NaN\n", "line 2: the row has no rating"),
        ("user,item,rating\na,b,4\n,d,3\n", "line 3: the row has no user"),
        ("user,item,rating,action\na,b,4,\nc,d,,view\ne,f,,\n", "line 4: the row has no rating or action"),
        ("user,item,rating\na,b,4\nc,d,4,5\n", "line 3: 4 cells where the table has 3"),
        ("user,item,rating\n" + "a,b,4\n" * 500 + "c,d,4,5\n", "line 502: 4 cells"),
        ('user,item,rating\na,"b,4\nc,d,3\n', "line 2: a quote opens"),
        ('user,item,count\na,b,"1,234"\n', "line 2: '1,234'.*--decimal"),
        ("user;item;count\na;b;1.234\n", "line 2: '1.234'.*--decimal"),
        ("user;item;rating\na;b;4,5\na;c;3.5\na;d;2,5\n", "line 3: '3.5'"),
        ("user,item\n12,a\n1.23457E+12,b\n", "line 3: .*exponent form"),
        ("kunde,artikel\nanna,heat\nbob,alien\n", "--header yes"),
        ("1,2,7,pv,1511544070\n3,4,9,buy,1511544071\n", "--columns user,item,_,action,time"),
        (
            "1,2,7,3,4,2011-05-01\n3,4,9,2,5,2011-05-02\n",
            "Column 4 may be the rating instead.*user,item,rating,_,_,time",
        ),
        ("1:\n104,1,2023-03-06\n126,3,2023-01-02\n2:\n104,5,2023-01-02\n", "in blocks"),
        ("0 13 10\n1 39 29 6 0\n2 23 12 10\n3 13\n", "adjacency list"),
        ("".join(f"{100 + n},{1 + n % 5},2023-03-06\n" for n in range(60)), "It needs user and item"),
        ("".join(f"{n},{n % 4},{n % 4 * 7 + 1}0,9\n" for n in range(30)), "--columns user,item,_,rating"),
        ("2024-01-31,anna,heat\n2024-02-01,bob,up\n", "--columns time,user,item"),
        (
            "Kunde,Ware,Tag\n1,2,2024-01-31\n,3,2024-02-01\n",
            "no user column and no item column.*user=Kunde,item=NAME,time=Tag --skip-incomplete",
        ),
        ("user,ware,land\na,b,c\n", r"--columns item=NAME\. The unused"),
        ("1,2,1511544070\n", "--columns user,item,time"),
        ("1,2,13883\n1,3,7\n2,3,40\n", r"count \('13883', '7', '40'\).*--columns user,item,count"),
        ('{"user":1,"item":2}\n{"user":1,\n', "line 2: not JSON"),
        ('{"user":1,"item":2,"rating":1}\n\n{"user":1,"item":3,"rating":"x"}\n', "line 3: 'x'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot read"),
        (b"PAR1 and no more", "cannot read"),
    ],
)
def test_a_refusal_names_its_cause(saved, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_interactions(saved(content))
    assert "table.csv" in str(refusal.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nowhere.csv: No such file"):
        read_interactions(tmp_path / "nowhere.csv")


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("1,2,7,4\n", {"columns": "user,item,_,rating"}, [(1, 2, 4.0)]),
        ("1,2,7,4\n", {"columns": {"item": 1, "user": 2, "rating": 4}}, [(2, 1, 4.0)]),
        ("Kunde,Film,Note\n1,2,4\n", {"columns": "user=kunde,rating=Note"}, [(1, 2, 4.0)]),
        ("Kunde,Film,Note\n1,2,4\n", {"columns": {"Kunde": "user", "Note": "rating"}}, [(1, 2, 4.0)]),
        ("Kunde,Ware,Note\n1,2,4\n", {"columns": ["user", "item", "rating"]}, [(1, 2, 4.0)]),
        ("item,user,rating,time\n2,1,4,9\n", {"columns": "user,item,_,rating"}, [(1, 2, 4.0, 9.0)]),
        ("userId,movieId\n1,2\n", {"columns": "item=1,user=2"}, [(1, 2)]),
        ("user,item,rating,rating\n1,2,4,5\n", {"columns": "rating=4"}, [(1, 2, 5.0)]),
        ("user,item,rating,mine\n1,2,4,5\n", {"columns": "rating=mine"}, [(1, 2, 5.0)]),
        ("user,item,score\n1,2,x\n", {"kinds": {"score": "ignore"}}, [(1, 2)]),
        ("kunde,artikel\na,b\n", {"columns": "user,item", "header": True}, [("a", "b")]),
        ("a,b\nc,d\n", {"header": False}, [("a", "b"), ("c", "d")]),
        ("1,a|b\n2,c|d\n", {"separator": "|"}, [("1,a", "b"), ("2,c", "d")]),
        ('user,item,count\n1,2,"1,234"\n', {"decimal": "."}, [(1, 2, 1234.0)]),
        ("user;item;count\n1;2;1.234\n", {"decimal": ","}, [(1, 2, 1234.0)]),
        ("user,item,rating\n1,2,\n,2,3\n1,3,0\n", {"skip_incomplete": True}, [(1, 3, 0.0)]),
        ("user,item,rating\n1,2,0\n1,3,5\n", {"zero_unrated": True}, [(1, 3, 5.0)]),
    ],
)
def test_an_option_settles_it(saved, content, options, rows):
    assert read_interactions(Source(saved(content), **options)).frame.rows() == rows


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["7", "-3", "0"], [7, -3, 0]),
        (["7", "007"], ["7", "007"]),
        (["7", "+7"], ["7", "+7"]),
        (["0", "-0"], ["0", "-0"]),
        (["7", "NA"], ["7", "NA"]),
        (["7", str(2**63)], ["7", str(2**63)]),
        (["7.0", "12.0"], [7, 12]),
        (['"7,0"', '"12,0"'], [7, 12]),
        (["1.0", "1.10", "1.1"], ["1.0", "1.10", "1.1"]),
        (["'=1+1", "''@a", "'tis"], ["=1+1", "'@a", "'tis"]),
    ],
)
@pytest.mark.parametrize("copies", [1, 60])
def test_ids_stay_exact(saved, cells, expected, copies):
    path = saved("user,item\n" + "".join(f"{cell},x\n" for cell in cells * copies))
    assert read_interactions(path).frame["user"].to_list() == expected * copies


def test_a_totals_row_is_told_from_a_user_called_total(saved):
    assert read_interactions(saved("user,item,rating\n1,10,4\n2,11,3\nTotal,21,7\n")).frame["user"].to_list() == [1, 2]
    assert read_interactions(saved("user,item,rating\na,10,4\nb,11,3\ntotal,12,5\n")).frame.height == 3


def test_a_header_alone_is_an_empty_table(saved):
    frame = read_interactions(saved("user,item,rating,time")).frame
    assert (frame.height, frame.columns, frame["time"].dtype) == (0, ["user", "item", "rating", "time"], pl.Float64)


def test_a_context_column_may_be_called_time(saved):
    path = saved("userid,itemid,rating,Time,Location\n1,tt1,2,NA,NA\n1,tt2,4,Weekend,Home\n")
    table = read_interactions(path, ["time"])
    assert table.frame.to_dict(as_series=False)["context:time"] == [None, "Weekend"]
    assert "time" not in table.frame
    assert table.ignored == ["Location"]
    with pytest.raises(InputError, match=r"line 3: 'Weekend'.*--context 'Time'"):
        read_interactions(path)


def test_ignored_columns_that_look_like_actions_or_times_are_pointed_out(saved):
    path = saved("user,item,type,visit,colour\n1,2,click,2024-01-31,red\n1,3,buy,2024-02-01,blue\n")
    assert [note.split("--columns ")[1] for note in read_interactions(path).notes] == ["action=type", "time=visit"]
    assert not read_interactions(Source(path, columns="action=type,time=visit")).notes
    assert "count days" in read_interactions(saved("user,item,time\n1,2,154\n")).notes[0]


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("when", ["2024-01-31"], "time"),
        ("x", [1706724000], "time"),
        ("x", [4, 2, 5], "rating"),
        ("Menge", [2], "count"),
        ("x", [1, 2, 1, 300], "count"),
        ("x", ["view", "add_to_cart"], "action"),
        ("price", [4, 2], None),
        ("x", ["red"], None),
    ],
)
def test_a_column_is_pointed_out_though_its_first_cells_are_empty(name, cells, role):
    column = [None] * 6000 + cells
    notes = read_interactions({"user": range(len(column)), "item": range(len(column)), name: column}).notes
    assert [note.split("--columns ")[1] for note in notes] == ([f"{role}={name}"] if role else [])


def test_wide_matrix(saved):
    path = saved("Our ratings;;;\n;007;heat;Total\nanna;4,5;;4,5\nbob;0;3;3\nAverage;2,25;3;\n")
    rows = [("anna", "007", 4.5), ("bob", "007", 0.0), ("bob", "heat", 3.0)]
    assert read_interactions(Source(path, wide=True)).frame.rows() == rows
    assert read_interactions(Source(path, wide=True, zero_unrated=True)).frame.rows() == [rows[0], rows[2]]
    with pytest.raises(InputError, match="--wide"):
        read_interactions(saved("user,heat,alien\nanna,4,5\n"))
    with pytest.raises(InputError, match="line 2, under 'alien': 'x'"):
        read_interactions(Source(saved("user,heat,alien\nanna,4,x\n"), wide=True))


@pytest.mark.parametrize(
    "content",
    ["1 2\n", "userID\tfriendID\n1\t2\n", "user_id,follower_id\n2,1\n", "# A graph\n# FromNodeId\tToNodeId\n1\t2\n"],
)
def test_trust_runs_from_truster_to_trustee(saved, content):
    assert read_trust(saved(content)).frame.to_dicts() == [{"truster": 1, "trustee": 2}]


def test_pairs_keep_every_row_and_need_no_rating(saved):
    assert read_pairs(saved("user,item,rating\nb,x,?!\na,y,\nb,x,1\n")).frame.rows() == [
        ("b", "x"),
        ("a", "y"),
        ("b", "x"),
    ]


@pytest.mark.parametrize(
    "content", ["user\nAnna Berg\nbob\n", "age,user_id\n3,Anna Berg\n4,bob\n", "id\nAnna Berg\nbob"]
)
def test_a_list_of_ids(saved, content):
    assert read_ids(saved(content), "user").frame["user"].to_list() == ["Anna Berg", "bob"]


@pytest.mark.parametrize("names", [["anna", "farah2", "pia9"], ["david", "12", "13"], ["anna", "Bo Berg", "total"]])
def test_a_list_of_ids_without_a_header_keeps_every_line(saved, names):
    assert read_ids(saved("\n".join(names)), "user").frame["user"].to_list() == names
    assert read_ids(saved("\n".join(["Kunden-Nr", *names])), "user").frame["user"].to_list() == names


def test_pairs_of_names_are_not_taken_for_a_header(saved):
    with pytest.raises(InputError, match="--header"):
        read_pairs(Source(saved("anna,heat\nfarah2,up\npia9,ran\n"), columns="user,item"))


@pytest.mark.parametrize(
    "cells", [["b, c", "None", "a"], ["b|c", "", "a"], ["['b', 'c']", "[]", "['a']"], ["b c", "", "a"]]
)
def test_a_cell_may_list_friends(cells):
    links = [("a", "b"), ("a", "c"), ("c", "a")]
    assert read_trust({"user": ["a", "b", "c"], "friends": cells}).frame.rows() == links
    assert read_trust(pl.DataFrame({"user": ["a", "b", "c"], "trustee": [["b", "c"], [], ["a"]]})).frame.rows() == links


def test_a_name_with_a_comma_is_one_friend():
    names = [f"Berg, {letter}" for letter in "ABCDEFGHIJKL"]
    assert read_trust(pl.DataFrame({"user": names, "friend": names[::-1]})).frame["trustee"].to_list() == names[::-1]


def test_limits(saved):
    with pytest.raises(InputError, match=r"line 2: .*limit of 1,000,000 bytes"):
        read_interactions(saved("user,item\na," + "x" * 1_000_001))
    with pytest.raises(InputError, match="limit of 50,000"):
        read_interactions(saved("user,item" + ",x" * 50_000))
    with pytest.raises(InputError, match="limit of 1 in 100"):
        read_interactions(saved("user,item" + ",x" * 2000 + "\n1,2" * 100_000))
    with pytest.raises(InputError, match="more than 200 times its size"):
        read_interactions(saved(gzip.compress(b"0" * 10_000_000) * 100))


def outcome(path):
    try:
        table = read_interactions(path)
    except InputError as error:
        return str(error)
    return table.frame.schema, table.frame.rows(), table.notes


@pytest.mark.parametrize("ids", ["{},7", "u{},b"])
@pytest.mark.parametrize(
    "late",
    [
        *("", "007,1,4,9", "1,+7,4,9", "1, 7,4,9", "-0,1,4,9", '"007",1,4,9', "x,e\u0301,4,9", "'=a,b ,4,9", "1,2,4"),
        *("1,2,4,9,9", "1,2,x,9", "1,2,nan,9", "1,2,inf,9", "\n,,,", "Total,,9,", "user,item,rating,time", '1,a"b,4,9'),
        *("a b,it's,4,9", "x, a,4,9", "x,a ,4,9", "x,'=a,4,9", "x,a\t,4,9", "x,a,4, \nx,b,4,9", "x,a,4, "),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_reading_a_large_file_as_numbers_gives_the_same(saved, monkeypatch, ids, late, end):
    rows = "".join(f"{ids.format(n)},4.5,{10**9 + n}\n" for n in range(150))
    path = saved(f"user,item,rating,time\n{rows}{late}".replace("\n", end))
    usual = outcome(path)
    monkeypatch.setattr(delimited, "LARGE", 1)
    assert outcome(path) == usual
