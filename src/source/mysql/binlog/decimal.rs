//! MySQL's binary DECIMAL: groups of nine digits in four bytes, most significant first, with a shorter group at each
//! end. The first bit is set for a positive number, and a negative one has all bits inverted.

use crate::source::mysql::cursor::{Cursor, Decoded, Malformed, big_endian};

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
    let mut digits = [b'0'; MAX_PRECISION as usize];
    let mut filled = 0;
    let full_groups = std::iter::repeat_n(9, usize::from(whole / 9 + scale / 9));
    for count in std::iter::once(whole % 9).chain(full_groups).chain([scale % 9]).filter(|&count| count > 0) {
        let bytes = input.take(group_size(count).into())?;
        let sign_bit = if filled == 0 { 0x80 << (8 * bytes.len() - 8) } else { 0 };
        let inversion = if negative { (1 << (8 * bytes.len())) - 1 } else { 0 };
        let mut group = (big_endian(bytes) ^ sign_bit ^ inversion) as u32;
        for digit in digits[filled..filled + usize::from(count)].iter_mut().rev() {
            *digit += (group % 10) as u8;
            group /= 10;
        }
        if group != 0 {
            return Err(MALFORMED);
        }
        filled += usize::from(count);
    }
    let digits = str::from_utf8(&digits[..filled]).map_err(|_| MALFORMED)?;
    if negative && digits.bytes().any(|digit| digit != b'0') {
        text.push('-');
    }
    let (whole, fraction) = digits.split_at(whole.into());
    text.push_str(whole.bytes().position(|digit| digit != b'0').map_or("0", |first| &whole[first..]));
    if !fraction.is_empty() {
        text.push('.');
        text.push_str(fraction);
    }
    Ok(())
}
