//! The two things that rdkafka's safe interface lacks.
//!
//! - A handle on a topic. Sending by name searches a list of all topics, which took 7 µs a record with a thousand.
//! - A flush that lasts a given time and polls nothing, for the [pacer](super::pacer).
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::IntoOpaque;
use rdkafka::bindings::{self as c, rd_kafka_vtype_t::*};
use rdkafka::error::{IsError, RDKafkaErrorCode};
use rdkafka::producer::Producer;

use super::acks::PendingBatch;
use super::delivery::Client;
use crate::model::Record;

pub struct TopicHandle {
    topic: NonNull<c::rd_kafka_topic_t>,
    /// A topic must not outlive its client.
    client: Arc<Client>,
}

// SAFETY: librdkafka's topics may be used from any thread.
unsafe impl Send for TopicHandle {}

impl TopicHandle {
    pub(super) fn new(client: &Arc<Client>, topic: &str) -> Option<Self> {
        let name = CString::new(topic).ok()?;
        // SAFETY: the client is alive and the name is copied. A null configuration stands for the client's.
        let topic = unsafe { c::rd_kafka_topic_new(client.client().native_ptr(), name.as_ptr(), ptr::null_mut()) };
        Some(Self { topic: NonNull::new(topic)?, client: client.clone() })
    }

    /// Copies the record into the client's queue, with a reference to its batch that comes back in its report.
    #[inline]
    pub fn produce(&self, record: Record<'_>, batch: &Arc<PendingBatch>) -> Result<(), RDKafkaErrorCode> {
        let (key, key_length) = raw(record.key);
        let (value, value_length) = raw(record.value);
        let reference = batch.clone().into_ptr();
        // SAFETY: each pointer comes with its slice's length and is copied from during the call, and each tag is
        // followed by the C types that rdkafka.h gives for it. The client owns the headers and the reference if the call
        // succeeds; otherwise they are freed here. `Client` takes its reports' opaque values for `Arc<PendingBatch>`, as this
        // one is.
        unsafe {
            let count = record.headers().len();
            let headers = if count == 0 { ptr::null_mut() } else { c::rd_kafka_headers_new(count) };
            for header in record.headers() {
                let (value, length) = raw(header.value);
                let name = header.name.as_ptr().cast();
                let name_length = header.name.len() as isize;
                c::rd_kafka_header_add(headers, name, name_length, value, length as isize);
            }
            #[rustfmt::skip]
            let error = c::rd_kafka_producev(
                self.client.client().native_ptr(),
                RD_KAFKA_VTYPE_RKT, self.topic.as_ptr(),
                RD_KAFKA_VTYPE_PARTITION, record.partition.unwrap_or(-1),
                RD_KAFKA_VTYPE_MSGFLAGS, c::RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_KEY, key, key_length,
                RD_KAFKA_VTYPE_VALUE, value, value_length,
                RD_KAFKA_VTYPE_TIMESTAMP, record.timestamp.unwrap_or(0),
                RD_KAFKA_VTYPE_HEADERS, headers,
                RD_KAFKA_VTYPE_OPAQUE, reference,
                RD_KAFKA_VTYPE_END,
            );
            if error.is_error() {
                if !headers.is_null() {
                    c::rd_kafka_headers_destroy(headers);
                }
                drop(Arc::<PendingBatch>::from_ptr(reference));
                return Err(error.into());
            }
        }
        Ok(())
    }
}

impl Drop for TopicHandle {
    fn drop(&mut self) {
        // SAFETY: this gives back the one reference that `new` took, while the client is still alive.
        unsafe { c::rd_kafka_topic_destroy(self.topic.as_ptr()) }
    }
}

fn raw(bytes: Option<&[u8]>) -> (*const c_void, usize) {
    bytes.map_or((ptr::null(), 0), |bytes| (bytes.as_ptr().cast(), bytes.len()))
}

/// Has the client send partial batches for this long, or until it has nothing left.
pub fn flush_for(client: &Client, time: Duration) {
    // SAFETY: the client is alive, and the call is thread-safe.
    unsafe { c::rd_kafka_flush(client.client().native_ptr(), time.as_millis() as c_int) };
}
