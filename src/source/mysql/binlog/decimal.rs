//! MySQL's binary DECIMAL: groups of nine digits in four bytes, most significant first, with a shorter group at each
//! end. The first bit is set for a positive number, and a negative one has all bits inverted.

use crate::client::mysql::cursor::{Cursor, Decoded, Malformed, big_endian};

/// A column has at most 65 digits, a value inside JSON more.
pub const MAX_PRECISION: u8 = 81;

const MALFORMED: Malformed = Malformed("a decimal");

fn group_size(digits: u8) -> u8 {
    digits / 9 * 4 + (digits % 9).div_ceil(2)
}

/// The scale is at most the precision.
pub fn size(precision: u8, scale: u8) -> u8 {
    group_size(precision - scale) + group_size(scale)
}

#[inline]
pub fn write(stored: &[u8], precision: u8, scale: u8, text: &mut String) -> Decoded<()> {
    let whole = precision.checked_sub(scale).filter(|_| precision <= MAX_PRECISION).ok_or(MALFORMED)?;
    let negative = stored.first().ok_or(MALFORMED)? & 0x80 == 0;
    let mut input = Cursor(stored);
    let start = text.len();
    let mut has_begun = false;
    let mut push_group = |count: u8, is_whole: bool, text: &mut String| {
        if count == 0 {
            return Ok(());
        }
        let is_first = input.0.len() == stored.len();
        let bytes = input.take(group_size(count).into())?;
        let sign_bit = if is_first { 0x80 << (8 * bytes.len() - 8) } else { 0 };
        let inversion = if negative { (1 << (8 * bytes.len())) - 1 } else { 0 };
        let group = (big_endian(bytes) ^ sign_bit ^ inversion) as u32;
        let mut buffer = itoa::Buffer::new();
        let digits = if group == 0 { "" } else { buffer.format(group) };
        let zeros = usize::from(count).checked_sub(digits.len()).ok_or(MALFORMED)?;
        if has_begun || !is_whole {
            text.extend(std::iter::repeat_n('0', zeros));
        }
        text.push_str(digits);
        has_begun |= group != 0;
        Decoded::Ok(())
    };
    push_group(whole % 9, true, text)?;
    (0..whole / 9).try_for_each(|_| push_group(9, true, text))?;
    if text.len() == start {
        text.push('0');
    }
    if scale > 0 {
        text.push('.');
        (0..scale / 9).try_for_each(|_| push_group(9, false, text))?;
        push_group(scale % 9, false, text)?;
    }
    if negative && has_begun {
        text.insert(start, '-');
    }
    Ok(())
}
