#!/bin/sh
# Creates or upgrades Temporal's tables. It runs at every start, and leaves a current schema as it is.
set -eu

migrate() {
  tool="temporal-sql-tool --plugin postgres12 --endpoint postgresql --port 5432 --user temporal --database $1"
  $tool setup-schema --version 0.0
  $tool update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

migrate temporal temporal
migrate temporal_visibility visibility
