"""Notebooks that already have their outputs, as a stranger's file would."""

import base64
import struct
import zlib


def display(data, **metadata):
    return {"output_type": "display_data", "data": data, "metadata": metadata}


def html(text):
    return display({"text/html": text})


def stream(text, name="stdout"):
    return {"output_type": "stream", "name": name, "text": text}


def plotly(**figure):
    return display({"application/vnd.plotly.v1+json": figure})


def code(*outputs):
    return {"cell_type": "code", "source": "", "execution_count": 1, "outputs": list(outputs)}


def markdown(source, **fields):
    return {"cell_type": "markdown", "source": source, **fields}


def png(width):
    """A black line of this many pixels."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes(1 + width))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, pixels, b"IEND"]))


def in_base64(content):
    return base64.b64encode(content).decode()


def open_notebook(profile, session, *cells):
    if cells:
        cells = [{"id": f"c{n}", "metadata": {}, **cell} for n, cell in enumerate(cells)]
        document = {"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": cells}
        headers = {"If-None-Match": "*"}
        session.client.put(
            f"{session.path}/document", json=document, headers=headers
        ).raise_for_status()
    return profile.open(f"#/s/{session.id}")


def open_panel(profile, session, name):
    page = open_notebook(profile, session)
    page.get_by_role("tab", name=name).click()
    return page, page.get_by_role("region", name=name, exact=True)


def style_of(locator, name):
    return locator.evaluate("(element, name) => getComputedStyle(element)[name]", name)
