//! From records to bytes.
