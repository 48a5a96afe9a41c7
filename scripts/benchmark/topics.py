"""Counting a topic's records from the broker's own files, which costs far less CPU than a consumer would."""

from __future__ import annotations

import os
import socket
import struct

from rig.kafka import Kafka

# Of a record batch: its length after the first 12 bytes, its attributes, and its number of records.
BATCH_HEAD = struct.Struct(">8xi9xh34xi")
TRANSACTIONAL, CONTROL = 0x10, 0x20
# In the one record of a control batch, the last byte of the key is 1 for a commit and 0 for an abort.
CONTROL_TYPE_AT = 8
DELETE_TOPICS = 20


class Count:
    """Follows a topic that has one partition and one producer."""

    def __init__(self, broker: Kafka, topic: str) -> None:
        self.folder = broker.data / f"{topic}-0"
        self.read: dict[str, int] = {}
        self.committed = self.pending = 0

    def update(self) -> Count:
        for segment in sorted(self.folder.glob("*.log")):
            with open(segment, "rb", buffering=0) as file:
                at, end = self.read.get(segment.name, 0), os.fstat(file.fileno()).st_size
                while at + BATCH_HEAD.size <= end:
                    head = os.pread(file.fileno(), BATCH_HEAD.size + CONTROL_TYPE_AT + 1, at)
                    length, attributes, records = BATCH_HEAD.unpack_from(head)
                    if at + 12 + length > end:
                        break
                    at += 12 + length
                    if attributes & CONTROL:
                        self.committed += self.pending if head[-1] == 1 else 0
                        self.pending = 0
                    elif attributes & TRANSACTIONAL:
                        self.pending += records
                    else:
                        self.committed += records
                self.read[segment.name] = at
        return self


def delete(broker: Kafka, topic: str) -> None:
    """Frees the disk for the next run. Kafka's own tool would start a JVM for this one request."""
    name = topic.encode()
    version, correlation, no_client_id, topics, timeout_ms = 1, 0, -1, 1, 30_000
    request = struct.pack(f">hhihih{len(name)}si", DELETE_TOPICS, version, correlation, no_client_id, topics,
                          len(name), name, timeout_ms)
    with socket.create_connection(("127.0.0.1", broker.port), timeout=60) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        connection.recv(4096)
