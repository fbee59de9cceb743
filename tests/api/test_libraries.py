"""Each library of the default environment does real work inside the sandbox."""

import os
import re
import struct

import pytest

from .harness import ROOT

# By the name in requirements/runtime.in: a cell, and what it prints.
WORK = {
    "beautifulsoup4": (
        """
from bs4 import BeautifulSoup
page = "<ul><li class=a>tea<li>rice<li class=a>phở</ul>"
print(*(item.text for item in BeautifulSoup(page, "lxml").select("li.a")))
""",
        "tea phở",
    ),
    "cloudpickle": (
        """
import cloudpickle, pickle
print(pickle.loads(cloudpickle.dumps(lambda n: n + 1))(1))
""",
        "2",
    ),
    "duckdb": (
        """
import duckdb, pandas as pd
names = pd.DataFrame({"k": [0, 1], "name": ["even", "odd"]})
with duckdb.connect("data.duckdb") as db:
    db.sql("create table t as select range as n, range % 2 as k from range(500000)")
    db.sql("copy t to 't.parquet'")
    print(db.sql("select name, max(n) from 't.parquet' join names using (k) group by 1 order by 1")
          .fetchall())
""",
        "[('even', 499998), ('odd', 499999)]",
    ),
    "ipython": (
        """
from IPython.utils.capture import capture_output
with capture_output() as captured:
    !echo piped
print(captured.stdout.strip())
""",
        "piped",
    ),
    "jinja2": (
        """
import pandas as pd
print("25%" in pd.DataFrame({"share": [0.25]}).style.format("{:.0%}").to_html())
""",
        "True",
    ),
    "matplotlib": (
        """
import matplotlib.pyplot as plt
from matplotlib.animation import FuncAnimation
from PIL import Image
figure = plt.figure(figsize=(2, 2))
FuncAnimation(figure, lambda n: plt.plot([0, n]), 3).save("lines.gif", writer="pillow")
print(Image.open("lines.gif").n_frames)
""",
        "3",
    ),
    "numpy": (
        """
import numpy as np
a = np.random.default_rng(0).normal(size=(300, 300))
np.save("a.npy", a)
print(np.allclose(np.load("a.npy", mmap_mode="r") @ np.linalg.inv(a), np.eye(300)))
""",
        "True",
    ),
    "openpyxl": (
        """
import openpyxl, pandas as pd
pd.DataFrame({"town": ["Huế"], "visits": [8]}).to_excel("towns.xlsx", index=False)
print(list(openpyxl.load_workbook("towns.xlsx").active.values))
""",
        "[('town', 'visits'), ('Huế', 8)]",
    ),
    "pandas": (
        """
import pandas as pd
hours = pd.date_range("2024-03-30", periods=47, freq="h", tz="Europe/Oslo")
pd.DataFrame({"hour": hours, "n": 1}).to_csv("hours.csv.gz", index=False)
days = pd.read_csv("hours.csv.gz")["hour"].str[:10]
print(days.value_counts().to_dict())
""",
        "{'2024-03-30': 24, '2024-03-31': 23}",
    ),
    "pillow": (
        """
from PIL import Image, ImageDraw, ImageFont
image = Image.new("RGB", (80, 40))
ImageDraw.Draw(image).text((2, 2), "Huế", font=ImageFont.truetype("DejaVuSans.ttf", 24))
for name in "a.jpg", "a.webp", "a.tiff":
    image.save(name)
    print(Image.open(name).getbbox() is not None, end=" ")
""",
        "True True True",
    ),
    "pip": (
        """
import zipfile
with zipfile.ZipFile("tiny-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny.py", "ANSWER = 42")
    info = "tiny-1.0.dist-info/"
    wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1.0")
    wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
    wheel.writestr(info + "RECORD", "")
!pip install --quiet --no-index --target . tiny-1.0-py3-none-any.whl
import tiny
print(tiny.ANSWER)
""",
        "42",
    ),
    "plotly": (
        """
import os, plotly.express as px
figure = px.scatter(px.data.iris(), x="sepal_width", y="sepal_length", color="species")
figure.write_html("iris.html")
print(len(figure.data), os.path.getsize("iris.html") > 1e6)
""",
        "3 True",
    ),
    "polars": (
        """
import polars as pl
pl.DataFrame({"n": range(200_000)}).write_csv("n.csv")
pl.scan_csv("n.csv").group_by(k=pl.col("n") % 2).agg(pl.max("n")).sink_parquet("n.parquet")
print(pl.read_parquet("n.parquet").sort("k").to_pandas()["n"].tolist())
""",
        "[199998, 199999]",
    ),
    "pyarrow": (
        """
import pyarrow as pa, pyarrow.dataset as ds, pyarrow.parquet as pq
table = pa.table({"n": range(100_000), "k": ["a", "b"] * 50_000})
pq.write_to_dataset(table, "parts", partition_cols=["k"], compression="zstd")
print(ds.dataset("parts", partitioning="hive").to_table(filter=ds.field("k") == "b").num_rows)
""",
        "50000",
    ),
    "pypdf": (
        """
import matplotlib.pyplot as plt, pypdf
plt.figtext(0.5, 0.5, "Summary")
plt.savefig("page.pdf")
writer = pypdf.PdfWriter()
writer.append("page.pdf")
writer.append("page.pdf")
writer.write("both.pdf")
print(*(page.extract_text() for page in pypdf.PdfReader("both.pdf").pages))
""",
        "Summary Summary",
    ),
    "pytest": (
        """
with open("test_it.py", "w") as file:
    file.write("def test_good(tmp_path): assert tmp_path.is_dir()\\ndef test_bad(): assert 0")
lines = !pytest -q
print(lines[-1].partition(" in ")[0])
""",
        "1 failed, 1 passed",
    ),
    "python-docx": (
        """
import docx
report = docx.Document()
report.add_heading("Rainfall")
report.add_table(1, 1).cell(0, 0).text = "7 mm"
report.save("report.docx")
again = docx.Document("report.docx")
print(again.paragraphs[0].text, again.tables[0].cell(0, 0).text)
""",
        "Rainfall 7 mm",
    ),
    "requests": (
        """
import http.server, pathlib, requests, threading
pathlib.Path("menu.json").write_text('{"tea": 3}')
class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args): pass
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.handle_request).start()
print(requests.get(f"http://127.0.0.1:{server.server_port}/menu.json").json())
""",
        "{'tea': 3}",
    ),
    "scikit-learn": (
        """
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
model = HistGradientBoostingClassifier(max_iter=5, random_state=0)
print(cross_val_score(model, *load_iris(return_X_y=True), cv=2, n_jobs=2).min() > 0.8)
""",
        "True",
    ),
    "scipy": (
        """
import numpy as np
from scipy import fft, optimize, sparse
from scipy.sparse.linalg import spsolve
print(optimize.linprog([-1, -2], A_ub=[[1, 1]], b_ub=[4]).fun,
      spsolve(2 * sparse.eye(50, format="csc"), np.ones(50)).sum(),
      fft.fft2(np.ones((256, 256)), workers=2)[0, 0].real)
""",
        "-8.0 25.0 65536.0",
    ),
    "seaborn": (
        """
import seaborn as sns
axes = sns.histplot([1, 2, 2, 3, 3, 3], discrete=True, kde=True)
print([int(bar.get_height()) for bar in axes.patches], len(axes.lines))
""",
        "[1, 2, 3] 1",
    ),
    "statsmodels": (
        """
import pandas as pd, statsmodels.formula.api as smf
data = pd.DataFrame({"x": range(30), "y": [3 * x + x % 2 for x in range(30)]})
fit = smf.ols("y ~ x", data).fit()
print(round(fit.params["x"], 1), "R-squared" in str(fit.summary()))
""",
        "3.0 True",
    ),
    "sympy": (
        """
import sympy
x = sympy.Symbol("x")
print(sympy.solve(x**2 - 2), sympy.lambdify(x, sympy.integrate(2 * x), "math")(3))
""",
        "[-sqrt(2), sqrt(2)] 9",
    ),
    "packaging": (
        "from packaging.specifiers import SpecifierSet; print('1.10' in SpecifierSet('>1.9'))",
        "True",
    ),
    "uv": ("shown = !uv pip show --quiet --no-cache numpy; echo $?\nprint(shown[-1])", "0"),
    "e2b-charts": (
        """
import matplotlib.pyplot as plt
from e2b_charts import chart_figure_to_dict
plt.bar(["a", "b"], [3, 4])
print(chart_figure_to_dict(plt.gcf())["elements"][0]["value"])
""",
        "3.0",
    ),
    "tabulate": (
        """
import pandas as pd
print(pd.DataFrame({"town": ["Oslo"]}).to_markdown(index=False).split()[-2])
""",
        "Oslo",
    ),
    "threadpoolctl": (
        """
import threadpoolctl
with threadpoolctl.threadpool_limits(1):
    print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
""",
        "{1}",
    ),
    "tqdm": (
        """
import io
from tqdm.contrib.concurrent import process_map
bar = io.StringIO()
print(process_map(abs, [-1, -2], max_workers=2, file=bar), "2/2" in bar.getvalue())
""",
        "[1, 2] True",
    ),
    "xlrd": (
        """
import xlrd
print(xlrd.open_workbook("old.xls").sheet_by_index(0).row_values(0))
""",
        "[2.5]",
    ),
}


def old_spreadsheet(number):
    """An Excel 2 file of one cell. Nothing in the environment can write one."""
    records = (
        (0x09, struct.pack("<HH", 2, 0x10)),  # A worksheet begins.
        (0x42, struct.pack("<H", 1252)),  # Its code page.
        (0x03, struct.pack("<HH3xd", 0, 0, number)),
        (0x0A, b""),
    )
    return b"".join(struct.pack("<HH", kind, len(body)) + body for kind, body in records)


def pins(lock):
    return set(re.findall(r"^[\w.-]+==\S+", (ROOT / "requirements" / lock).read_text(), re.M))


@pytest.mark.parametrize("library", WORK)
def test_a_library_does_real_work(session, library):
    code, printed = WORK[library]
    session.upload("old.xls", old_spreadsheet(2.5))
    reply = session.ok(code, timeout_s=100)
    assert (reply["stdout"].strip(), reply["stderr"]) == (printed, "")


def test_every_listed_library_is_tested_and_in_the_manual():
    listed = re.findall(r"^[\w-]+$", (ROOT / "requirements/runtime.in").read_text(), re.M)
    assert set(listed) == set(WORK)
    assert set(listed) <= set(re.findall(r"[\w-]+", (ROOT / "docs/environment.md").read_text()))


def test_the_benchmarks_peer_has_the_same_libraries():
    assert set() < pins("runtime.lock") <= pins("bench.lock")


def test_git_commits_and_compares_from_bash_with_no_set_up(session):
    reply = session.ok(
        """%%bash -e
git init --quiet --initial-branch main
echo one > notes.txt
git add notes.txt
git commit --quiet --message First
cat <(echo two) >> notes.txt
git diff --numstat
"""
    )
    assert (reply["stdout"], reply["stderr"]) == ("1\t0\tnotes.txt\n", "")


def test_only_the_common_libraries_are_preloaded(session):
    loaded = set(
        session.ok("import sys; print(*sys.modules)", max_output_chars=10**6)["stdout"].split()
    )
    assert {"numpy", "pandas", "pyarrow", "matplotlib.pyplot"} <= loaded
    assert not {"duckdb", "plotly", "polars", "scipy", "seaborn", "sklearn", "sympy"} & loaded


@pytest.mark.parametrize("cpus", [1, 2])
def test_thread_pools_are_as_large_as_the_sessions_share(new_session, cpus):
    reply = new_session(limits={"cpus": cpus}).ok("""
import duckdb, joblib, polars, pyarrow
print(pyarrow.cpu_count(), polars.thread_pool_size(), joblib.cpu_count(),
      *duckdb.sql("select current_setting('threads')").fetchall()[0])
""")
    assert set(reply["stdout"].split()) == {str(min(cpus, len(os.sched_getaffinity(0))))}


def test_a_missing_package_says_how_to_get_it(session):
    error = session.run("import not_a_package.part")["error"]
    assert error["name"] == "ModuleNotFoundError"
    assert "'not_a_package' is not installed" in error["traceback"]
    assert '/packages {"requirements": ["not_a_package"]}' in error["traceback"]
    refusal = session.client.post(f"{session.path}/packages", json={"requirements": ["a"]})
    assert refusal.status_code == 403 and "package_index" in refusal.text


def test_a_package_that_a_library_misses_says_so_too(session):
    error = session.run("import pandas; pandas.HDFStore('a.h5', 'w')")["error"]
    assert "'tables' is not installed" in error["traceback"]


@pytest.mark.parametrize(
    "code", ["import pandas.nothing", "from os import nothing", "import winreg"]
)
def test_other_failed_imports_blame_no_package(session, code):
    assert "operator" not in session.run(code)["error"]["traceback"]
