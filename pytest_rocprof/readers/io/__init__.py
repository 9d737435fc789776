"""From bytes to rows: files, CSV, SQLite, JSON and protobuf."""
