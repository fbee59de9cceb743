"""Loads a table once, then tries three ways of filling its gaps, side by side.

python examples/fork_analyses.py sales.csv amount
"""

import argparse
import asyncio

from warmcell import AsyncClient, AsyncSession

# Each changes `df` in place, which only its own fork sees.
ANALYSES = {
    "dropped": "df.dropna(subset=column, inplace=True)",
    "zero": "df[column] = df[column].fillna(0)",
    "median": "df[column] = df[column].fillna(df[column].median())",
}
SUMMARY = "print(f'mean {df[column].mean():g} of {df[column].count()} values')"


async def summary_after(session: AsyncSession, code: str) -> str:
    run = await session.run(f"{code}\n{SUMMARY}")
    return run.stdout.strip() if run.ok else run.to_text()


async def try_in(fork: AsyncSession, code: str) -> str:
    async with fork:
        return await summary_after(fork, code)


async def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("table", help="a CSV file")
    parser.add_argument("column")
    options = parser.parse_args()

    async with AsyncClient() as client, client.session() as session:
        name = await session.upload(options.table)
        load = f"import pandas; df = pandas.read_csv({name!r}); column = {options.column!r}"
        (await session.run(load)).raise_for_status()

        forks = await session.fork(len(ANALYSES))
        summaries = await asyncio.gather(*map(try_in, forks, ANALYSES.values()))
        for title, summary in zip(ANALYSES, summaries, strict=True):
            print(f"{title}: {summary}")
        print("original:", await summary_after(session, "print(len(df), 'rows,', end=' ')"))


if __name__ == "__main__":
    asyncio.run(main())
