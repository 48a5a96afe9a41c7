//! From receipts to a position that is safe to confirm.
