"""CSV and TSV files as people save them."""

import bz2
import csv
import gzip
import io
import lzma
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gsbench.core.errors import InputError
from gsbench.problems.data.columns import read_delimited
from gsbench.problems.regression import LogisticRegression, QuarticRegression

CLEAN = """size,kind,price
1.5,gas,1095
,öl,969
3.5,gas,2301
4.5,wood,450
2.25,öl,1777
6,gas,12040
"""
FEATURES = [[1.5, 0, 0], [np.nan, 0, 1], [3.5, 0, 0], [4.5, 1, 0], [2.25, 0, 1], [6, 0, 0]]
PRICES = [1095, 969, 2301, 450, 1777, 12040]
SEMICOLONS = CLEAN.replace(",", ";")
GERMAN = SEMICOLONS.replace(".", ",")


def saved(content, name="table.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def table(content, target="price", **options):
    return read_delimited(saved(content), target, **options)


def priced(text, spell):
    for price in PRICES:
        text = text.replace(f"{price}\n", f"{spell(price)}\n")
    return text


def column(*cells, name="x", delimiter=";", **options):
    """Reads `cells` as the first of two features."""
    text = io.StringIO()
    rows = [[cell, index % 2 * 7 + 3, 10 + index**2] for index, cell in enumerate(cells)]
    csv.writer(text, delimiter=delimiter).writerows([[name, "other", "price"], *rows])
    return table(text.getvalue(), **options)


FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",gas", ', "gas"'),
    "BOM and CRLF": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "header case": CLEAN.replace("size,kind,price", '" Size ","KIND","Price "'),
    "wrapped header": CLEAN.replace("size,", '"size\n(m²)",'),
    "repeated header": CLEAN.replace("4.5", "size,kind,price\n4.5"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "trailing separator in the header": CLEAN.replace("price", "price,"),
    "no last line end": CLEAN.strip(),
    "?": CLEAN.replace("\n,öl", "\n?,öl"),
    "NA": CLEAN.replace("\n,öl", "\nNA,öl"),
    "label spellings": CLEAN.replace("2.25,öl", "2.25,o\u0308l"),
    "title": "Sales, first quarter\n\n" + CLEAN,
    "title with the target": "Houses by size, price, and kind;;\n" + GERMAN,
    "title as wide as the table": "Houses by size, price, and kind\n\n" + CLEAN,
    "export details": "Target,price,\nRows,6,\n\n" + CLEAN,
    "group names": "house,house,price\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "footer": CLEAN + "\nSource: the town hall,,\nAll prices in euros\n",
    "total": CLEAN + "17.75,Total,18632\n",
    "total in a numeric column": CLEAN + "Summe,,18632\n",
    "total of the target alone": CLEAN + ",Total,18632\n",
    "numpy.savetxt": "# " + CLEAN,
    "thousands points": priced(GERMAN, lambda price: f"{price:,}".replace(",", ".")),
    "thousands points and cents": priced(GERMAN, lambda price: f"{price:,}".replace(",", ".") + ",00 €"),
    "thousands commas": priced(CLEAN, lambda price: f'"{price:,}"'),
    "thousands spaces": priced(GERMAN, lambda price: f"{price:,}".replace(",", "\u202f")),
    "thousands apostrophes": priced(SEMICOLONS, lambda price: f"CHF {price:,}".replace(",", "'")),
    "dollars": priced(CLEAN, lambda price: f'" ${price:,.2f} "'),
    "euros in Windows-1252": priced(CLEAN, lambda price: f"€{price}").encode("cp1252"),
    "full-width digits": CLEAN.replace("450", "４５０"),
    "unnamed row numbers": "".join(f"{index or ''},{line}\n" for index, line in enumerate(CLEAN.splitlines())),
    "row numbers": "".join(f"{index or 'No.'},{line}\n" for index, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(form):
    found = table(FORMS[form])
    np.testing.assert_array_equal(found.features, FEATURES)
    assert found.targets.tolist() == PRICES
    assert ("total" in " ".join(found.notes)) == ("total" in form)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_files(suffix, module):
    content = module.compress(CLEAN.encode())
    assert read_delimited(saved(content, f"t.csv.{suffix}"), "price").targets.tolist() == PRICES
    for broken in (content[:-9], CLEAN.encode()):
        with pytest.raises(InputError, match=f"not a whole .{suffix} file"):
            read_delimited(saved(broken, f"t.csv.{suffix}"), "price")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (CLEAN + "99,Total,5\n", [8]),
        (CLEAN + "3.55,Total,18632\n", [8]),
        (CLEAN + "17.75,Total,18632\n3.55,Average,3105\n", [8, 9]),
        (CLEAN.replace("price\n", "price\n17.75,Total,18632\n"), [2]),
        (CLEAN.replace("4.5", "5,A Total,4365\n4.5") + "12.75,B Total,14267\n17.75,Grand Total,18632\n", [5, 9, 10]),
        (CLEAN.replace("4.5", "5,Subtotal,4365\n4.5") + "12.75,Subtotal,14267\n", [5, 9]),
    ],
)
def test_the_user_says_whether_a_doubtful_total_is_data(text, lines):
    with pytest.raises(InputError, match=re.escape(f"`skip_lines: {lines}`")):
        table(text)
    assert table(text, skip_lines=lines).targets.tolist() == PRICES
    assert len(table(text, keep_lines=lines).targets) == len(PRICES) + len(lines)


@pytest.mark.parametrize(
    "text",
    [
        "size,price\n" + "".join(f"{2**index},{3 * 2**index}\n" for index in range(14)),
        "brand,size,price\n" + "Total,1,1\nShell,1,1\nEsso,2,0\nTotal,3,2\n" * 3,
        "grade,size,price\npoor,1,1\naverage,2,5\ngood,3,3\naverage,2,2\n",
        "grade,size,price\nAverage,2,2\nAverage,2,2\ngood,3,3\npoor,1,1\n",
        "state,year,price\n" + "".join(f"{s},{y},{y % 7}\n" for s in ("MN", "ND", "SD") for y in range(2000, 2004)),
        "a,b,price\n1,2,1\n2,1,3\n3,4,2\n4,3,5\n10,10,11\n",
    ],
)
def test_data_that_resembles_totals_is_kept(text):
    assert len(table(text).targets) == text.count("\n") - 1


@pytest.mark.parametrize("first_labels", ["1 0 2", "0 1 2"])
def test_a_file_with_no_header_loses_no_row(first_labels):
    labels = [int(label) for label in first_labels.split()] * 2
    text = "".join(f"{label}\t{row}.5\t{row % 4}.25\n" for row, label in enumerate(labels))
    with pytest.raises(InputError, match="`header: none`"):
        table(text, "0")
    assert table(text, "0", header="none").targets.tolist() == labels


@pytest.mark.parametrize(("names", "target"), [("0,1,2", "2"), ("size,2019,2020", "2020"), (",0,1", "1")])
def test_a_header_may_hold_numbers(names, target):
    assert table(f"{names}\n1,5,7\n2,3,9\n4,4,8\n", target).targets.tolist() == [7, 9, 8]


def test_a_header_below_numbers_is_declared():
    text = "Rows,6,7\n" + CLEAN
    with pytest.raises(InputError, match="line 2, below what may be data"):
        table(text)
    assert table(text, header=2).targets.tolist() == PRICES


def test_labels_that_differ_in_case_are_merged_only_on_request():
    with pytest.raises(InputError, match=r"both 'AA' and 'Aa'.*`similar_labels: keep`"):
        column("AA", "Aa", "aa", "B")
    assert column("AA", "Aa", "aa", "B", similar_labels="keep").features[:, :3].sum(0).tolist() == [1, 1, 1]
    assert column("AA", "Aa", "aa.", "B", similar_labels="merge").features[:, 0].tolist() == [0, 0, 0, 1]


def test_every_step_is_noted():
    rows = "".join(f"name{i},7,{i if i else '?'},{'ab'[i % 2]},{i}\n" for i in range(30))
    found = table(f"who,same,x,kind,y\n{rows}z,7,1,a,NA\n", "y")
    assert found.targets.tolist() == list(range(30))
    assert found.features.shape == (30, 2)
    said = "; ".join(found.notes)
    assert all(words in said for words in ("1 of 31 rows dropped", "'who': dropped", "constant", "median", "one-hot"))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.095", "969", "2.14"], [1.095, 969, 2.14]),
        (["1.095", "2", "1.000.000"], [1095, 2, 1e6]),
        (["0,095", "969", "2,142"], [0.095, 969, 2.142]),
        (["₹200", "300", "₹1,20,000"], [200, 300, 120000]),
        (["-$5.50", "($3.25)", "$-1"], [-5.5, -3.25, -1]),
        (["$ 15", "$ -", "$ 4,-"], [15, 0, 4]),
        (["Rp 15.000,5", "Rp5.000", "Rp 900"], [15000.5, 5000, 900]),
        (["12 kg", "7kg", "−1 KG"], [12, 7, -1]),
        (["54 m²", "80 m²", "?"], [54, 80, np.nan]),
        (["5%", "12,5 %", "100%"], [5, 12.5, 100]),
        (["1,5E+03", "2", "3e-1"], [1500, 2, 0.3]),
    ],
)
def test_numbers_in_their_formats(cells, values):
    np.testing.assert_array_equal(column(*cells).features[:, 0], values)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=2, max_size=4, unique=True), st.sampled_from([",.", ".,", " ,"])
)
def test_any_amount_in_any_locale(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert column(*cells).features[:, 0].tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(("decimal", "first"), [("point", 1.095), ("comma", 1095)])
def test_the_user_settles_what_the_file_does_not(decimal, first):
    for cells in (["1.095", "3", "2.142"], ["1.095", "999", "2.142"], ["1.095", "969", "2.142"]):
        with pytest.raises(InputError, match=r"line 2: '1.095' in the column 'x' could.*`decimal: point`"):
            column(*cells)
        assert column(*cells, decimal=decimal).features[0, 0] == first
    assert column("1.095", "3", "2.142", delimiter=",").features[0, 0] == 1.095


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        *(
            ("sold", [form.format(day) for day in (13, 14, 17)], "dates")
            for form in (
                *("2024-03-{}", "2024-03-{}T10:00:00Z", "{}.03.2024", "3/{}/24", "3/{}/2024 1:05 PM"),
                *("{}-Mar-24", "March {}, 2024", "Wed, {} Mar 2024", "09:{}"),
            )
        ),
        *((name, [0, 1, 2], "numbers the rows") for name in ("id", "Unnamed: 0", "#", "Row", "Passenger ID")),
        ("customer_id", [90210, 17, 4711], "numbers the rows"),
        ("key", [f"{index * 0x9E3779B1:032x}" for index in range(1, 31)], "text with 30"),
    ],
)
def test_columns_that_are_no_features(name, cells, cause):
    found = column(*cells, name=name)
    assert found.features.shape[1] == 1
    assert cause in found.notes[0]


@pytest.mark.parametrize(
    ("name", "cells", "features"),
    [
        ("dose", list(range(1, 13)), 1),
        ("acid", [31, 7, 18], 1),
        *((name, [1, 2, 3], 1) for name in ("Atomic Number", "grid", "NO", "sample", "Refractive Index")),
        ("population", [20240113, 19990101, 20011231], 1),
        ("age", ["18-25", "26-35", "65+"], 2),
        ("class", ["1st", "2nd", "3rd"], 2),
        ("drive", ["4wd", "fwd", "rwd"], 2),
        ("grade", ["None", "", "mild", "-"], 3),
        ("quality", ["good", "average", "poor", "average"], 2),
        ("remark", ["one,\ntwo; three", 'a 12" pipe', "fine"], 2),
    ],
)
def test_columns_that_are_features(name, cells, features):
    assert column(*cells, name=name).features.shape == (len(cells), features + 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("3.5", "about 3"), r"line 4: the column 'size' looks numeric, but 'about 3'"),
        (CLEAN.replace("3.5", "3.5k"), r"line 4: .* but '3.5k'"),
        (CLEAN.replace("3.5", "inf"), "line 4: the column 'size' looks numeric"),
        (CLEAN.replace("3.5", "#DIV/0!"), "line 4: the column 'size' looks numeric"),
        (priced(CLEAN, lambda price: f"{'$€'[price == 450]}{price}"), "line 5: .* but '€450'"),
        (SEMICOLONS.replace("3.5", "3,5"), "line 4: .* but '3,5'"),
        (CLEAN.replace("1.5,gas", '1.5,"g\n\nas"').replace("3.5", "x"), "line 6: the column 'size'"),
        (CLEAN.replace("3.5", "3,5"), "line 4: 4 cells under 3 headers"),
        (CLEAN + "7,gas", "line 8: 2 cells under 3 headers"),
        (CLEAN.replace("wood", '"wood'), "line 5: a quote"),
        ("Title\n" + CLEAN.replace("450", '"450'), "line 6: a quote"),
        (CLEAN.replace("12040\n", '"12040'), "line 7: a quote"),
        (CLEAN.replace(",öl", ',"öl'), "line 3: a quote"),
        (CLEAN.replace("3.5,gas", '3.5,"gas').replace("6,gas", '6,gas"'), "line 4: a quote"),
        (CLEAN.replace("kind", '"kind'), "line 1: a quote"),
        (CLEAN.replace("kind", "Size"), "two columns are called 'size'"),
        (CLEAN.replace("price", "prize"), "Did you mean 'prize'"),
        ("size,price\n", "at least two rows"),
        ("", "is empty"),
        (b"\x81\x8d\x90", "no header row"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_ambiguous_gets_a_message(content, message):
    with pytest.raises(InputError, match=message):
        table(content)


def test_a_mixed_column_can_be_declared():
    mixed = CLEAN.replace("3.5", "about 3")
    assert table(mixed, drop=["Size"]).features.shape == (6, 2)
    assert table(mixed, categorical=["size"]).features.shape == (6, 7)


def classes(*labels, **settings):
    rows = "".join(f"{index**2},{label}\n" for index, label in enumerate(labels))
    return LogisticRegression(data=saved(f"x,label\n{rows}"), target="label", **settings).data_for(0).train[1].tolist()


@pytest.mark.parametrize(
    "pair", ["- +", "None Some", "<=50K >50K", "no YES", "0 1", "-1 +1", "NA present", "FALSE TRUE", "None 1", "2 10"]
)
def test_any_two_labels(pair):
    no, yes = pair.split()
    assert classes(yes, no, "", no, yes) == [1, -1, -1, 1]


@pytest.mark.parametrize("labels", ["no yes -", "0 1 NA", "0 1.0 None", "ham spam ?"])
def test_a_gap_beside_two_classes_is_no_class(labels):
    assert classes(*labels.split() * 2) == [-1, 1] * 2


def test_a_label_that_is_spelt_like_a_gap():
    assert classes(*["Ca", "K", "Na", "None"] * 2) == [1, 2, 3, 0] * 2
    labels = ["ham", "jam", "NA"] * 2
    with pytest.raises(InputError, match="'NA' in the column 'label' could be a class or a gap"):
        classes(*labels)
    assert classes(*labels, missing_labels=[]) == [0, 1, 2] * 2
    assert classes(*labels, missing_labels=["NA"]) == [-1, 1] * 2


@pytest.mark.parametrize(
    ("labels", "message"),
    [("no yes no yes yse", "one row only: yse"), ("1.5 2.5 7 9", "not classes"), ("a a", "every row has the label a")],
)
def test_targets_that_are_no_classes(labels, message):
    with pytest.raises(InputError, match=message):
        classes(*labels.split())


def test_scaling_and_gaps_are_fitted_on_the_training_rows():
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from gsbench.problems.splits import held_out

    raw = np.random.default_rng(0).lognormal(size=(40, 3))
    raw[::3, 0] = np.nan
    np.savetxt("t.csv", raw, delimiter=",", header="a,b,y", comments="")
    data = QuarticRegression(data=Path("t.csv"), target="y", validation=0.25).data_for(0)
    (train,), (validation,) = held_out((raw,), 0.25)
    scaler = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit(train)
    for (x, y), rows in ((data.train, train), (data.validation, validation)):
        np.testing.assert_allclose(np.column_stack([x[:, :2], y]), scaler.transform(rows))


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (CLEAN + "17.75,Total sales,18632\n", [8]),
        (CLEAN + "17.75,All,18632\n", [8]),
        ("kind,size,price\na,1,5\na,2,7\nTotal,3,12\nb,4,1\nb,1,9\nTotal,5,10\n", [4, 7]),
    ],
)
def test_sums_under_any_label_are_asked_about(text, lines):
    with pytest.raises(InputError, match=re.escape(f"skip_lines: {lines}")):
        table(text)


def test_a_footer_in_the_column_of_classes_is_asked_about():
    with pytest.raises(InputError, match=r"skip_lines: \[8\]"):
        table("label,x,y\n" + "a,1,2\nb,2,1\nc,3,5\n" * 2 + "Source: lab,,\n", "label", classes=True)


def test_a_class_with_the_targets_name_loses_no_row():
    text = "links,lang,spam\nNA,en,spam\n1,de,ham\n2,en,spam\n3,de,ham\n"
    with pytest.raises(InputError, match="header: 1"):
        table(text, "spam", classes=True)
    assert len(table(text, "spam", classes=True, header=1).targets) == 4


def test_a_number_that_stands_for_a_gap():
    assert classes("1", "0", "-99", "1.0", "-99.0", "NaN", "0", missing_labels=["-99"]) == [1, -1, 1, -1]
    assert table("x,price\n1,5\n2,-999\n4,7\n", missing_labels=["-999"]).targets.tolist() == [5, 7]


@pytest.mark.parametrize("cells", [("Market 1", "Market 2", "Decile 1"), ("70:30", "80:20", "60:40")])
def test_what_only_begins_like_a_date_is_kept(cells):
    assert column(*cells, *cells).features.shape[1] == 3
