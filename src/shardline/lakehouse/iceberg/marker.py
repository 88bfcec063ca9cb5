"""How an Iceberg table's folder is recognised."""

import re

from shardline.lakehouse.markers import TableSignature

MARKER = TableSignature("Iceberg table", "metadata", re.compile(r"v?\d+([-.].*)?\.metadata\.json"), format="iceberg")
