CREATE TABLE pulsarseek_checkpoints (name TEXT NOT NULL, part TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (name, part));
INSERT INTO pulsarseek_checkpoints VALUES ('', '', '1');
INSERT INTO pulsarseek_checkpoints VALUES ('totals', '', '{
  "format": 1,
  "checksum": "crc32:76ae0c64",
  "checkpoint": {
    "name": "totals",
    "topics": [
      "persistent://public/default/orders"
    ],
    "definition": "1",
    "reading": {
      "compacted": false,
      "holds": true
    },
    "set": {
      "version": 1,
      "partitions": [
        {
          "partition": "persistent://public/default/orders",
          "through": "earliest"
        },
        {
          "partition": "persistent://public/default/orders-partition-1",
          "through": "earliest"
        }
      ]
    },
    "library": "v0.1.0",
    "writer": "indexer-0:4711",
    "time": "2027-01-02T06:18:37.422902163Z"
  }
}
');
INSERT INTO pulsarseek_checkpoints VALUES ('totals', 'persistent://public/default/orders', '{
  "format": 1,
  "checksum": "crc32:164685d6",
  "checkpoint": {
    "name": "totals",
    "topics": [
      "persistent://public/default/orders"
    ],
    "definition": "1",
    "set": {
      "version": 1,
      "partitions": [
        {
          "partition": "persistent://public/default/orders-partition-0",
          "through": "7:5:0:-1"
        }
      ]
    },
    "tokens": {
      "persistent://public/default/orders-partition-0": "PTJOHPVVCGFKXITP5XX3UAQAKU"
    },
    "library": "v0.1.0",
    "writer": "indexer-0:4711",
    "time": "2027-01-02T06:18:37.425081422Z"
  }
}
');
INSERT INTO pulsarseek_checkpoints VALUES ('totals', 'persistent://public/default/orders-partition-1', '{
  "format": 1,
  "checksum": "crc32:6de6a31d",
  "checkpoint": {
    "name": "totals",
    "topics": [
      "persistent://public/default/orders"
    ],
    "definition": "1",
    "set": {
      "version": 1,
      "partitions": [
        {
          "partition": "persistent://public/default/orders-partition-1",
          "through": "7:6:1:-1"
        }
      ]
    },
    "tokens": {
      "persistent://public/default/orders-partition-1": "PTJOHPVVCGFKXITP5XX3UAQAKU"
    },
    "library": "v0.1.0",
    "writer": "indexer-0:4711",
    "time": "2027-01-02T06:18:37.425081422Z"
  }
}
');
