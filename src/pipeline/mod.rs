//! The only place that knows all the parts: queues, retries, shutdown.

mod delivery;
