//! Tests: mysql.
