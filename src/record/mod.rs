//! From changes to Debezium's records.
