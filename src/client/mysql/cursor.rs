//! Reading the protocol's integers and strings without ever indexing past the end.

use crate::model::Error;

/// Input that breaks its format, and what was expected instead. It is small, since every value may return it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Malformed(pub &'static str);

pub type Decoded<T> = Result<T, Malformed>;

impl From<Malformed> for Error {
    fn from(Malformed(what): Malformed) -> Self {
        Error::undecodable(what)
    }
}

const SHORT: Malformed = Malformed("data that ends too early");

#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Decoded<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(length).ok_or(SHORT)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(SHORT)?;
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn u8(&mut self) -> Decoded<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Decoded<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Decoded<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Decoded<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// An integer of up to eight bytes, least significant first.
    #[inline]
    pub fn uint(&mut self, bytes: usize) -> Decoded<u64> {
        self.take(bytes).map(little_endian)
    }

    /// Bytes that follow their length, which takes `prefix` bytes.
    #[inline]
    pub fn prefixed(&mut self, prefix: usize) -> Decoded<&'a [u8]> {
        let length = self.uint(prefix)?;
        self.take(length as usize)
    }

    /// The protocol's length-encoded integer.
    #[inline]
    pub fn packed(&mut self) -> Decoded<u64> {
        match self.u8()? {
            small @ ..=250 => Ok(small.into()),
            252 => self.uint(2),
            253 => self.uint(3),
            254 => self.uint(8),
            _ => Err(Malformed("a length-encoded integer")),
        }
    }

    pub fn packed_bytes(&mut self) -> Decoded<&'a [u8]> {
        let length = self.packed()?;
        self.take(length as usize)
    }

    /// The bytes up to a zero, which is passed over, or up to the end.
    pub fn terminated(&mut self) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(memchr::memchr(0, self.0).unwrap_or(self.0.len()));
        self.0 = rest.get(1..).unwrap_or_default();
        taken
    }
}

#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

/// Two's complement in one to eight bytes, least significant first.
#[inline]
pub fn signed(bytes: &[u8]) -> i64 {
    let unused = 64 - 8 * bytes.len();
    little_endian(bytes).cast_signed() << unused >> unused
}

#[inline]
pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[inline]
pub fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}

pub fn utf8(bytes: &[u8]) -> Decoded<&str> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Malformed("text that is not UTF-8"))
}
