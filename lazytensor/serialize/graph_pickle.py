"""A graph as the file format's tables, for pickle, which would recurse along its operands."""

from lazytensor.graph.graph import Graph
from lazytensor.serialize.reader import read_tables
from lazytensor.serialize.records import JsonObject, Record
from lazytensor.serialize.writer import Writer


def packed(graph: Graph) -> tuple[JsonObject, bytes]:
    writer = Writer(pickled=True)
    ends = writer.graph(graph)
    tables, arrays = writer.tables()
    return {**tables, "graph": ends}, arrays


def unpacked(tables: JsonObject, arrays: bytes) -> Graph:
    document = Record(tables, "the graph")
    return read_tables(document, arrays, trusted=True, pickled=True).graph(document.any("graph"), inner=False)
