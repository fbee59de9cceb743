import httpx


def test_upload_analyse_draw_and_download(session):
    session.upload("sales.csv", "region,amount\nnorth,3\nsouth,4\nnorth,5\n")
    table = session.ok(
        "import pandas as pd\ntotals = pd.read_csv('sales.csv').groupby('region').sum()\ntotals"
    )
    assert table["result"].split() == ["amount", "region", "north", "8", "south", "4"]
    assert "<td>8</td>" in table["outputs"][0]["data"]["text/html"]

    chart = session.ok("totals.plot.bar().figure.savefig('chart.png')")
    assert ["image/png" in output["data"] for output in chart["outputs"]] == [True]
    (artifact,) = chart["artifacts"]
    assert (artifact["path"], artifact["change"]) == ("chart.png", "created")

    picture = httpx.get(artifact["url"], trust_env=False).content
    assert picture.startswith(b"\x89PNG") and len(picture) == artifact["size"]
    assert picture == session.download("chart.png")
