"""The code that both sides run."""

from .contestant import Session, expect

PANDAS_CELL = "import pandas as pd\ndf = pd.DataFrame({'a': [1, 2, 3]})\nint(df['a'].sum())"


def run_pandas_cell(session: Session) -> None:
    """Import pandas, make a frame that stays in the session, and compute with it."""
    expect(session, PANDAS_CELL, "6")


def check_frame_is_kept(session: Session) -> None:
    expect(session, "len(df)", "3")
