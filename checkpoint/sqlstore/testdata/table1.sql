CREATE TABLE pulsarseek_checkpoints (name TEXT NOT NULL, part TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (name, part));
INSERT INTO pulsarseek_checkpoints VALUES ('', '', '1');
INSERT INTO pulsarseek_checkpoints VALUES ('totals', '', '{
  "format": 1,
  "checksum": "crc32:385da3a7",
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
    "time": "2027-01-02T06:18:41.527175755Z"
  }
}
');
INSERT INTO pulsarseek_checkpoints VALUES ('totals', 'persistent://public/default/orders', '{
  "format": 1,
  "checksum": "crc32:573625cb",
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
      "persistent://public/default/orders-partition-0": "ILZ7XSKSPQYRV6M3Z44S7FXK5Y"
    },
    "library": "v0.1.0",
    "writer": "indexer-0:4711",
    "time": "2027-01-02T06:18:41.528374259Z"
  }
}
');
INSERT INTO pulsarseek_checkpoints VALUES ('totals', 'persistent://public/default/orders-partition-1', '{
  "format": 1,
  "checksum": "crc32:2c960300",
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
      "persistent://public/default/orders-partition-1": "ILZ7XSKSPQYRV6M3Z44S7FXK5Y"
    },
    "library": "v0.1.0",
    "writer": "indexer-0:4711",
    "time": "2027-01-02T06:18:41.528374259Z"
  }
}
');
