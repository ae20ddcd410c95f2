import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayespca as bp
from bayespca.reading import sources
from bayespca.reading.schedules import read_schedule

SAMPLES = Path(__file__).parents[1] / "samples"
PLAIN = (SAMPLES / "plain.csv").read_text()
TRUTH = pd.read_csv(SAMPLES / "plain.csv", index_col=0, parse_dates=True).set_axis([0.5, 2.0, 5.0, 10.0], axis=1)


def assert_is_truth(curves, truth=TRUTH):
    pd.testing.assert_frame_equal(curves, truth, check_names=False, check_freq=False)


@pytest.fixture
def read(tmp_path):
    def read(content, name="curves.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return bp.read_curves(tmp_path / name, **options)

    return read


def dated(spelling):
    return TRUTH.rename(columns="{:g}Y".format).to_csv(date_format=spelling)


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name.replace("_", "."), member)
    return content.getvalue()


@pytest.mark.parametrize("path", sorted(set(SAMPLES.iterdir()) - {SAMPLES / "README.md", SAMPLES / "cash_flows.csv"}))
def test_every_publishers_layout_gives_the_same_curves(path):
    assert_is_truth(bp.read_curves(path))


LONG = TRUTH.rename(columns="{:g}Y".format).rename_axis(columns="maturity").stack().rename("yield").reset_index()
OWN_DATES = TRUTH.rename(columns="{:g}Y".format).assign(Day=TRUTH.index).iloc[:, [0, 1, 4, 2, 3]].to_csv()
RESAVED = {
    "windows": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": PLAIN.replace("\n", "\r"),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "cp1252 title": ("Rendite für Anleihen\n" + PLAIN).encode("cp1252"),
    "german": PLAIN.replace(",", ";").replace(".", ","),
    "separator line": "sep=|\n" + PLAIN.replace(",", "|"),
    "titles and blanks": "Curves, as at 2021-07-01\n\n,,,,\n" + PLAIN.replace("\n", "\n\n") + "Source: invented\n",
    "total row": PLAIN + "Average,0.27,1.07,1.76,2.55\n",
    "units row": PLAIN.replace("10Y\n", "10Y\n,%,%,%,%\n"),
    "lower case": PLAIN.lower(),
    "words": PLAIN.replace("6M,2Y,5Y,10Y", "6 months,2-year,5 Jahre,yield_10y"),
    "split header": PLAIN.replace("Date,6M,2Y,5Y,10Y", ",6,2,5,10\nDate,Mo,Yr,Yr,Yr"),
    "caption": PLAIN.replace("Date,6M,2Y,5Y,10Y", "Maturity (months),6,24,60,120"),
    "minus sign": PLAIN.replace("-0.05", "\u22120.05"),
    "brackets": PLAIN.replace("-0.05", "(0.05)"),
    "percent signs": TRUTH.map("{:.2f}%".format, na_action="ignore").to_csv(),
    "stated basis points": "Yields in basis points\n" + (100 * TRUTH).round().to_csv(),
    "stated decimals": "Unit: decimal\n" + (TRUTH / 100).to_csv(),
    "columns reordered": TRUTH.iloc[::-1, ::-1].to_csv(),
    "row repeated": PLAIN + PLAIN.splitlines()[2],
    "header repeated": PLAIN + PLAIN,
    "dates across": TRUTH.T.to_csv(),
    "long": TRUTH.rename_axis(columns="Maturity (years)").stack().rename("Yield").to_csv(),
    "serial dates": TRUTH.set_axis((TRUTH.index - pd.Timestamp("1899-12-30")).days).to_csv(),
    "dotted names": PLAIN.replace("6M,2Y,5Y,10Y", "Yield.0.5Y,BD.CDN.2YR.DQ.YLD,Yield.5Y,Yield.10Y"),
    "decimal places": PLAIN.replace("10Y\n", "10Y\nDecimals,2,2,2,2\n"),
    "long with decimal places": LONG.assign(DECIMALS=6, month=LONG["Date"].dt.month).to_csv(index=False),
    "a spread and a real yield": TRUTH.rename(columns="{:g}Y".format).assign(T10Y3M=1, RIFLGFCY30_XII_N=1).to_csv(),
    "footer with a year": PLAIN + "Source: a bank, 2024\n",
    "date parts": dated("%Y,%m,%d").replace('"', "").replace("Date", "Year,Month,Day"),
    "dates for each series": OWN_DATES,
    "zip": zipped(curves_CSV=PLAIN, readme_txt="Nothing here.", logo_png="x"),
} | {
    spelling: dated(spelling)
    for spelling in (
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%y",
        "%y-%m-%d",
        "%d-%b-%y",
        "%B %d, %Y",
        "%Y年%m月%d日",
        "%Y. %m. %d.",
        "%Y-%m-%dT00:00:00+09:00",
    )
}


@pytest.mark.parametrize("name", RESAVED)
def test_a_file_saved_another_way_reads_the_same(read, name):
    assert_is_truth(read(RESAVED[name]))


@pytest.mark.parametrize("saved", [{}, {"sep": ";", "decimal": ","}, {"na_rep": "ND", "date_format": "%d/%m/%Y"}])
def test_long_files_read_like_short_ones(read, saved):
    rng = np.random.default_rng(0)
    values = 4 + rng.normal(0, 0.03, (500, 4)).cumsum(axis=0)
    truth = pd.DataFrame(np.where(rng.random((500, 4)) < 0.02, np.nan, values), pd.bdate_range("2001", periods=500))
    truth.columns = TRUTH.columns
    text = truth.rename(columns="{:g}Y".format).to_csv(**saved)
    assert_is_truth(read(text), truth)
    lines = text.splitlines()
    lines[400] = lines[400].rpartition(saved.get("sep", ","))[0] + saved.get("sep", ",") + "oops"
    with pytest.raises(ValueError, match=f"{truth.index[399]:%Y-%m-%d}, column '10Y', holds 'oops'"):
        read("\n".join(lines))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((TRUTH / 100).to_csv(), "percent or decimals. Set units"),
        ((TRUTH * 100).to_csv(), "271 on 2021-06-30 at 10 years.*Set units"),
        (PLAIN.replace("6M,2Y,5Y,10Y", "1,2,5,10"), "years or months. Set maturity_unit"),
        (dated("01/%m/%Y"), "'01/02/2021' could be 2021-02-01 or 2021-01-02.*dayfirst"),
        (dated("%d/%m/%Y").replace("26/02", "02/26"), "mix orders"),
        (PLAIN.replace("1.78", "1.7B"), "2021-02-26, column '5Y', holds '1.7B'"),
        (PLAIN.replace("1.78", "inf"), "2021-02-26, column '5Y'"),
        (PLAIN.replace("1.78", '"1,780"'), "decimals or thousands"),
        (PLAIN.replace("2021-02-26", "2021-02-30"), "row 3 holds numbers, but '2021-02-30' is not a date"),
        (PLAIN.replace("2021-01-29", "2021-13-29"), "row 2 holds numbers"),
        (PLAIN.replace("2021-02-26", "2021-01-29"), "two different values.*2021-01-29 at 0.5 years"),
        (PLAIN.replace("5Y", "24M"), "share maturities: 2Y, 24M"),
        (PLAIN.replace(".", ","), "row 2 has 9 cells but the header has 5"),
        (PLAIN.replace(",", " "), "row 6 has 4 cells"),
        (",1Y,2Y,5Y,10Y\n" + PLAIN, "labelled both '1Y' and '6M'"),
        (OWN_DATES.replace("2021-03-31,1.83", "2021-04-01,1.83"), "own columns of dates, which differ in row 4"),
        ("Yields in decimals\n" + PLAIN, "speaks of decimals, but holds 2.71"),
        (dated("%j of %y"), "starts '181 of 21'"),
        (PLAIN + PLAIN.replace("6M", "3M"), "second table"),
        (PLAIN.replace("6M,2Y,5Y,10Y", "a,b,c,d"), "no label names a maturity"),
        ("Maturity,Euro,Japan\n1,0.01,0.02\n2,0.02,0.03\n", "not a history"),
        ("", "empty"),
        (b"PK\x03\x04 broken", "damaged"),
        (b"\x89PNG\0\0\0", "not a text file"),
    ],
)
def test_doubt_and_faults_are_named(read, content, message):
    with pytest.raises(ValueError, match=f"curves.csv: .*{message}"):
        read(content)


def test_options_settle_doubt(read):
    assert_is_truth(read((TRUTH / 100).to_csv(), units="decimal"))
    assert_is_truth(read(PLAIN.replace("6M,2Y,5Y,10Y", "6,24,60,120"), maturity_unit="months"))
    assert read(dated("01/%m/%Y"), dayfirst=True).index[1] == pd.Timestamp("2021-02-01")
    both = pd.concat([TRUTH.rename(columns="UK {:g}Y".format), TRUTH.rename(columns="US {:g}Y".format) + 1], axis=1)
    assert_is_truth(read(both.to_csv(), series="uk"))
    long = (
        pd.concat({"UK": TRUTH, "US": TRUTH + 1}, names=["Area"]).rename_axis(columns="Tenor").stack().rename("Value")
    )
    assert_is_truth(read(long.to_csv(), series="UK"))
    with pytest.raises(ValueError, match="units='pct' is unknown"):
        read(PLAIN, units="pct")


def test_a_sheet_is_chosen_only_by_name_or_convention(tmp_path):
    assert_is_truth(bp.read_curves(SAMPLES / "england.xlsx", sheet="2. FWD curve"), TRUTH + 1)
    with pd.ExcelWriter(path := tmp_path / "two.xlsx") as book:
        TRUTH.to_excel(book, sheet_name="nominal"), TRUTH.to_excel(book, sheet_name="real")
    with pytest.raises(ValueError, match="'nominal', 'real'. Pick one with sheet"):
        bp.read_curves(path)


def test_series_picks_other_rates_from_a_long_table():
    assert (bp.read_curves(SAMPLES / "ecb_long.csv", series="IF_")[10] == 3.3).all()


def test_what_a_spreadsheet_does_to_cells_is_not_misread(tmp_path):
    def saved(*rows, number_format="General"):
        book = openpyxl.Workbook()
        for row in (["Yields (%)"], ["Date", "2Y"], *rows):
            book.active.append(row)
        for cell in book.active["B"]:
            cell.number_format = number_format
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    rows = [["2021-01-29", 0.03], ["2021-02-26", 0.04]]
    assert bp.read_curves(saved(*rows, ["2021-03-31", "#N/A"]))[2].tolist() == [0.03, 0.04]
    with pytest.raises(ValueError, match="percent or decimals"):
        bp.read_curves(saved(*rows, number_format="0.00%"))
    with pytest.raises(ValueError, match="2021-03-31, column '2Y', holds '#REF!'"):
        bp.read_curves(saved(*rows, ["2021-03-31", "#REF!"]))
    with pytest.raises(ValueError, match="2025-12-09 stands where 2025-09-12 belongs"):
        bp.read_curves(saved(["09/15/2025", 4], [pd.Timestamp("2025-12-09"), 4], [pd.Timestamp("2025-11-09"), 4]))


def test_frames_and_files_join_by_date_and_maturity():
    early, late = TRUTH.iloc[:4, :3].rename(columns="{:g}Y".format), TRUTH.iloc[:, [0, 3]].reset_index()
    assert_is_truth(bp.read_curves(early, late, TRUTH.iloc[3:]))
    with pytest.raises(ValueError, match="two different values, 0.52 and 0.53, for 2021-01-29 at 0.5 years"):
        bp.read_curves(SAMPLES / "plain.csv", TRUTH + 0.01)


def test_what_is_left_out_is_listed():
    assert "BETA0, SVENF02, SVENPY02, TAU1" in bp.read_curves(SAMPLES / "gsw.csv").attrs["notes"][0]
    assert "BETA0, IF_10Y" in bp.read_curves(SAMPLES / "ecb_long.csv").attrs["notes"][0]


@pytest.mark.parametrize(
    ("rows", "factor", "message"),
    [
        (slice(None), 0.01, "whole column at 5 years"),
        ("1990-03-31", 0, "zeros that may stand for gaps.*1990-03-31 at 5 years"),
        (slice("1990", "1991"), 0, r"zeros that may stand for gaps \(24\)"),
        ("2005-06-30", 10, "far out of line.*2005-06-30 at 5 years"),
        ("1982-01-31", 0.01, "far out of line.*1982-01-31 at 5 years"),
    ],
)
def test_values_out_of_line_are_reported_and_kept(curves, rows, factor, message):
    faulty = curves.copy()
    faulty.loc[rows, 5.0] *= factor
    with pytest.warns(UserWarning, match=message):
        assert_is_truth(found := bp.read_curves(faulty), faulty)
    assert any("Check the data" in note for note in bp.changes(found).notes)


def test_limits_of_size(read, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = 1, 1
    book.save(tmp_path / "sparse.xlsx")
    with pytest.raises(ValueError, match="past the limit"):
        bp.read_curves(tmp_path / "sparse.xlsx")
    with pytest.raises(ValueError, match="past the limit"):
        read("\n" * 3_000_000)
    monkeypatch.setattr(sources, "MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match="expands to 2 MB"):
        read(zipped(a_csv="0" * 2**21))
    with pytest.raises(ValueError, match="holds 2 MB"):
        read("0" * 2**21)


def test_the_example(curves):
    assert curves.shape == (456, 8)
    assert curves.sum().sum() == pytest.approx(17276.47)
    assert curves.attrs["notes"] == []


def test_publishers_files(real):
    for name, expected in json.loads((real / "expected.json").read_text()).items():
        curves = bp.read_curves(real / name, maturity_unit="months" if name == "fbfitted.txt" else None)
        assert (len(curves), curves.count().sum()) == (expected["rows"], expected["values"]), name
        assert curves.sum().sum() == pytest.approx(expected["sum"], abs=1e-5)
        assert list(curves.columns[[0, -1]]) == pytest.approx([expected["shortest"], expected["longest"]], abs=1e-6)
        # That file's last row, which its listing counts as a month but not as a row, holds DFF and no yield.
        last = "2022-04" if name == "fred_mixed.csv" else expected["last_month"]
        assert list(curves.index[[0, -1]].strftime("%Y-%m")) == [expected["first_month"], last]
        assert not any("Check the data" in note for note in curves.attrs["notes"])
    recent = bp.read_curves(real / "fbfitted.txt", maturity_unit="months").loc["1985":, [0.25, 10]]
    assert [*recent.mean(), *recent.std()] == pytest.approx([5.630, 7.254, 1.488, 1.432], abs=1e-3)
    with pytest.raises(ValueError, match="Curves for one date, with countries"):
        bp.read_curves(real / "eiopa_20181231.xlsx")


def test_inspection_locates_gaps():
    found = bp.inspect(SAMPLES / "h15.csv")
    assert found.coverage.at[2.0, "gaps"] == "2021-05-28 to 2021-05-28"
    assert found.windows["maturities"].to_dict() == {"2021-01-29": 3, "2021-06-30": 4}
    assert "percent (stated in the file)" in " ".join(repr(found).split())


@pytest.mark.parametrize(
    "content",
    [
        (SAMPLES / "cash_flows.csv").read_text(),
        'Liability\n\nAmount,Term,Note\n"-£1,200.50",6M,a\n"(90,000)",2Y,b\n"4,500.25",7.5,c\n',
        "years;amount\n;EUR\n0,5;-1.200,50\n2;-90.000\n7,5;4 500,25\n",
    ],
)
def test_portfolio_files(tmp_path, content):
    (tmp_path / "flows.csv").write_text(content, encoding="utf-8")
    assert read_schedule(tmp_path / "flows.csv") == [[0.5, -1200.5], [2, -90000], [7.5, 4500.25]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('years,amount\n1,"1,200"\n2,300\n', "thousands or have decimals"),
        ("years,amount\n1,\n2,300\n", "row 2 lacks"),
        ("period,amount\n1,200\n2,300\n", "Set time_unit"),
    ],
)
def test_faulty_portfolio_files(tmp_path, content, message):
    (tmp_path / "flows.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        read_schedule(tmp_path / "flows.csv")
